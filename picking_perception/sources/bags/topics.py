"""Finding a camera's topics among those of a bag."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from os.path import commonpath

from picking_perception.core.errors import InputError
from picking_perception.sources.bags.storage import Warn
from picking_perception.sources.calibration import is_rectified
from picking_perception.sources.decoding import (
    COLOR_ENCODINGS,
    REPUBLISH,
    Message,
    encoding_of,
    frame_of,
)
from picking_perception.sources.images import COLOURISED
from picking_perception.sources.settings import SourceSettings, info_topic_of, is_compressed

_DEPTH_STREAM = re.compile(r"(^|/)(aligned_)?depth(_(to|registered|image|raw)\w*)?(/|$)")
"""The name of a stream of depth, unlike that of a camera such as /depth_camera."""
_PICTURE_TYPE = re.compile("Image|Video|Packet|RGBD")
_CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"


def with_topics_found(
    settings: SourceSettings,
    images: Mapping[str, Message],
    infos: Mapping[str, Message],
    types: Mapping[str, str],
    warn: Warn,
) -> SourceSettings:
    """The settings with each topic that was left at its default replaced by the bag's own.

    `images` and `infos` hold the first message of each image and calibration topic, and `types`
    the message type of every topic.
    """

    def given(name: str, among: Mapping[str, Message]) -> str | None:
        topic = getattr(settings, name)
        for held in among:
            if held.lstrip("/") == topic.lstrip("/"):
                return held
        if topic != getattr(SourceSettings, name):
            raise InputError(f"the bag has no such message on {name} {topic}; {_listed(among)}")
        return None

    cameras = _color_candidates(images, infos)
    unread = {
        topic: kind
        for topic, kind in types.items()
        if kind and _PICTURE_TYPE.search(kind) and not kind.startswith("sensor_msgs/")
    }
    if settings.color_topic in unread or not cameras:
        _refuse_unread("colour images", unread)
    color = given("color_topic", images) or _only("color_topic", "colour images", cameras, images)
    if len(cameras) > 1 and settings.color_topic == SourceSettings.color_topic:
        warn(f"the bag has several cameras ({', '.join(cameras)}); color_topic is {color}")
    if not settings.depth_topic:
        return replace(settings, color_topic=color)
    depths = _depth_candidates(color, images)
    if not depths and settings.depth_topic not in images.keys() - {SourceSettings.depth_topic}:
        for topic in sorted(images):
            if _DEPTH_STREAM.search(topic) and topic != color:
                raise InputError(f"{topic} ({encoding_of(images[topic])}) {COLOURISED}")
        _refuse_unread("depth images", {t: k for t, k in unread.items() if "depth" in t.lower()})
        if clouds := [topic for topic, kind in types.items() if kind == _CLOUD_TYPE]:
            raise InputError(
                f"the bag has no depth images, and point clouds ({', '.join(clouds)}) are not "
                "read: record the depth image too, or for 2D, --set depth_topic="
            )
    depth = (
        given("depth_topic", images) if settings.depth_topic != SourceSettings.depth_topic else None
    )
    depth = depth or _only(
        "depth_topic", "depth images (for 2D, --set depth_topic=)", depths, images
    )
    info = given("camera_info_topic", infos)
    if info is None or settings.camera_info_topic == SourceSettings.camera_info_topic:
        own = _info_candidates(color, images, infos) or list(infos)[: len(infos) == 1]
        info = _only("camera_info_topic", f"camera_info for {color}", own, infos)
    depth_info = given("depth_camera_info_topic", infos) or next(
        iter(_info_candidates(depth, images, infos)), ""
    )
    return replace(
        settings,
        color_topic=color,
        depth_topic=depth,
        camera_info_topic=info,
        depth_camera_info_topic=depth_info,
    )


def _refuse_unread(what: str, unread: Mapping[str, str]) -> None:
    if unread:
        listed = ", ".join(f"{topic} is {kind}" for topic, kind in sorted(unread.items()))
        raise InputError(f"the bag has no {what} of a type that is read ({listed}): {REPUBLISH}")


def _color_candidates(images: Mapping[str, Message], infos: Mapping[str, Message]) -> list[str]:
    """The best colour topic of each camera."""
    topics = [topic for topic in sorted(images) if not _is_depth(topic, images[topic])]
    topics = _prefer(topics, lambda topic: not _DEPTH_STREAM.search(topic))
    topics = _prefer(
        topics, lambda topic: not encoding_of(images[topic]).startswith(("mono", "8UC1"))
    )
    topics = _prefer(topics, lambda topic: info_topic_of(topic) in infos)
    topics.sort(key=lambda topic: (is_compressed(topic), is_rectified(topic)))
    cameras: dict[tuple[str, str], str] = {}
    for topic in topics:
        cameras.setdefault((info_topic_of(topic), frame_of(images[topic])), topic)
    return sorted(cameras.values())


def _depth_candidates(color: str, images: Mapping[str, Message]) -> list[str]:
    topics = [topic for topic in sorted(images) if _is_depth(topic, images[topic])]
    topics = _prefer(topics, lambda topic: "depth" in topic.lower())
    topics = _prefer(topics, lambda topic: frame_of(images[topic]) == frame_of(images[color]))
    shared = {topic: len(commonpath([f"/{topic}", f"/{color}"])) for topic in topics}
    topics = _prefer(topics, lambda topic: shared[topic] == max(shared.values()))
    topics = _prefer(topics, lambda topic: topic == SourceSettings.depth_topic)
    topics = _prefer(topics, lambda topic: not is_compressed(topic))
    return _prefer(topics, lambda topic: topic.endswith("compressedDepth"))


def _info_candidates(
    image: str, images: Mapping[str, Message], infos: Mapping[str, Message]
) -> list[str]:
    """The calibration beside the image's topic, or else those in its coordinate frame."""
    if info_topic_of(image) in infos:
        return [info_topic_of(image)]
    topics = [topic for topic in infos if frame_of(infos[topic]) == frame_of(images[image])]
    return _prefer(topics, lambda topic: ("depth" in topic) == ("depth" in image))


def _is_depth(topic: str, image: Message) -> bool:
    """By the encoding, or by the name where the encoding leaves it open."""
    encoding = encoding_of(image)
    if encoding in ("16UC1", "32FC1") or topic.endswith("compressedDepth"):
        return True
    is_open = encoding == "mono16" or encoding not in COLOR_ENCODINGS
    return is_open and "depth" in topic.lower() and not {"color", "rgb"} & {*topic.split("/")}


def _prefer(topics: list[str], is_better: Callable[[str], bool]) -> list[str]:
    return [topic for topic in topics if is_better(topic)] or topics


def _only(setting: str, what: str, topics: list[str], among: Mapping[str, Message]) -> str:
    if not topics:
        raise InputError(f"the bag has no {what}; {_listed(among)}")
    if len(topics) > 1:
        raise InputError(
            f"the bag has several cameras: choose {' or '.join(topics)} with --set {setting}=TOPIC"
        )
    return topics[0]


def _listed(among: Mapping[str, Message]) -> str:
    return f"topics of that type: {', '.join(sorted(among)) or 'none'}"
