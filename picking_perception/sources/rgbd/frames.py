"""An RGB-D folder as a stream of frames."""

from collections.abc import Iterator
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.sources.calibration import is_rectified
from picking_perception.sources.decoding import corrected
from picking_perception.sources.images import read_image
from picking_perception.sources.registration import stretched
from picking_perception.sources.rgbd.calibration_files import calibration_in
from picking_perception.sources.rgbd.depth import counts_unit, read_depth
from picking_perception.sources.rgbd.intrinsics import Intrinsics
from picking_perception.sources.rgbd.layout import Layout
from picking_perception.sources.rgbd.shots import Shot, shots_of
from picking_perception.sources.settings import SourceSettings


def folder_frames(layout: Layout, settings: SourceSettings) -> Iterator[Frame | LostFrame]:
    """With no `depth_topic` the frames are 2D, and need neither depth nor calibration."""
    if settings.needed_frames and settings.depth_topic:
        raise InputError(
            f"an RGB-D folder has no transforms, so the frame {settings.needed_frames[0]!r} is "
            "unknown: leave target_frame and arm_frame empty"
        )
    if settings.depth_topic and not layout.depths:
        raise InputError(
            f"the RGB-D folder {layout.folder} lacks depth: put it in depth/, or for 2D, "
            "--set depth_topic="
        )
    calibration = calibration_in(layout.folder) if settings.depth_topic else None
    shots, is_tum = shots_of(layout, settings.max_stamp_difference)
    for index, shot in enumerate(shots):
        try:
            if calibration is None:
                color = read_image(shot.color, upright=False)
                yield Frame(color=color, stamp_ns=shot.stamp_ns, index=index)
            else:
                intrinsics = calibration.of(shot.color)
                yield _frame(index, shot, intrinsics, settings, is_tum=is_tum)
        except InputError as error:
            yield LostFrame(index, shot.stamp_ns, str(error))


def _frame(
    index: int, shot: Shot, intrinsics: Intrinsics, settings: SourceSettings, *, is_tum: bool
) -> Frame:
    if not isinstance(shot.depth, Path):
        raise InputError(shot.depth)
    # Depth and calibration refer to the sensor's grid, however the camera was held.
    color = read_image(shot.color, upright=False)
    rectified = is_rectified(f"{shot.color.parent.name}/{shot.color.stem}")
    camera = intrinsics.camera(color.shape[1], color.shape[0], shot.color, rectified=rectified)
    depth = read_depth(shot.depth, counts_unit(settings.depth_unit, intrinsics), is_tum=is_tum)
    return Frame(
        color=color,
        depth=stretched(corrected(depth, settings.depth_correction), camera),
        camera=camera,
        stamp_ns=shot.stamp_ns,
        index=index,
        depth_lag_ns=shot.depth_lag_ns,
    )
