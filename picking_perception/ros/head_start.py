"""Loading the model while ROS starts. This file needs no ROS."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from picking_perception.detection.detector import Detector
from picking_perception.detection.runtimes.catalogue import gpu_is_present
from picking_perception.detection.settings import DetectionSettings
from picking_perception.perceiver import load_detector
from picking_perception.settings import Settings


class HeadStart:
    """A guess, since ROS parameters may yet ask for another model.

    With a GPU none is made: a wrong one could spend minutes on an engine.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loading: Future[Detector] | None = None
        if settings.autostart and not gpu_is_present():
            loader = ThreadPoolExecutor(1, "head-start")
            self._loading = loader.submit(load_detector, settings)
            loader.shutdown(wait=False)

    def detector(self, settings: Settings, on_progress: Callable[[str], None]) -> Detector:
        """The one that was begun, if it is the one wanted; or else a new one."""
        loading, self._loading = self._loading, None
        names = ["depth_topic", *(declared.name for declared in DetectionSettings.declarations())]
        is_same = all(getattr(settings, name) == getattr(self._settings, name) for name in names)
        if loading and is_same and settings.autostart:
            return loading.result()
        return load_detector(settings, on_progress)
