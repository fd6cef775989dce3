"""A RealSense made of the real SDK's software device."""

import numpy as np


class SoftwareCamera:
    def __init__(self, rs, color, depth, color_from_depth, *, unit=0.001, serial="1", sensors=2):
        self._rs, self._unit, self._count, self._lent = rs, unit, 0, []
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.sensors = [self.device.add_sensor(name) for name in ("Stereo", "RGB")[:sensors]]
        self.sensors[0].add_read_only_option(rs.option.depth_units, unit)
        self.profiles = [
            self._add_stream(self.sensors[0], rs.stream.depth, rs.format.z16, 2, depth),
            self._add_stream(self.sensors[-1], rs.stream.color, rs.format.rgb8, 3, color),
        ]
        extrinsics = rs.extrinsics()
        extrinsics.rotation = color_from_depth[:3, :3].ravel("F").tolist()
        extrinsics.translation = color_from_depth[:3, 3].tolist()
        self.profiles[0].register_extrinsics_to(self.profiles[1], extrinsics)

    def _add_stream(self, sensor, kind, pixel_format, size, camera):
        lens = self._rs.intrinsics()
        lens.width, lens.height, lens.fx, lens.fy = (
            camera.width,
            camera.height,
            camera.fx,
            camera.fy,
        )
        lens.ppx, lens.ppy, lens.model = (
            camera.cx,
            camera.cy,
            self._rs.distortion.modified_brown_conrady,
        )
        lens.coeffs = list(camera.distortion) or [0] * 5
        stream = self._rs.video_stream()
        stream.type, stream.fmt, stream.bpp, stream.intrinsics = kind, pixel_format, size, lens
        stream.width, stream.height, stream.fps = camera.width, camera.height, 30
        stream.index, stream.uid = 0, size
        return sensor.add_video_stream(stream)

    def send(self, color, depth, milliseconds):
        self._count += 1
        sensors = self.sensors[0], self.sensors[-1]
        for sensor, profile, pixels in zip(sensors, self.profiles, (depth, color), strict=True):
            frame = self._rs.software_video_frame()
            self._lent.append(np.ascontiguousarray(pixels))
            frame.pixels = self._lent[-1].view(np.uint8).ravel()
            frame.stride, frame.bpp = self._lent[-1].strides[:2]
            frame.timestamp, frame.frame_number = milliseconds, self._count
            frame.domain = self._rs.timestamp_domain.hardware_clock
            frame.profile, frame.depth_units = profile.as_video_stream_profile(), self._unit
            sensor.on_video_frame(frame)
