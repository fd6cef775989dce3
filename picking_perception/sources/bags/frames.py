"""A bag's messages as frames."""

from collections.abc import Callable, Iterator
from functools import partial

from picking_perception.core.frame import Frame, LostFrame
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.bags.bag import IMAGE_TYPES, INFO_TYPE, TF_TYPES, Bag, is_static
from picking_perception.sources.bags.storage import Warn
from picking_perception.sources.bags.topics import with_topics_found
from picking_perception.sources.decoding import Message
from picking_perception.sources.settings import SourceSettings
from picking_perception.sources.transforms import TransformBuffer


def bag_frames(
    bag: Bag, settings: SourceSettings, warn: Warn, transforms: TransformBuffer | None = None
) -> Iterator[Frame | LostFrame]:
    """A given buffer of `transforms` holds the bag's /tf as far as it has been read."""
    first = {topic: messages[0] for topic, messages in bag.first.items() if messages}
    images = {topic: first[topic] for topic in first if bag.types[topic] in IMAGE_TYPES}
    infos = {topic: first[topic] for topic in first if bag.types[topic] == INFO_TYPE}
    settings = with_topics_found(settings, images, infos, bag.types, warn)

    log_ns = 0
    assembler = FrameAssembler(settings, clock=lambda: log_ns / 1e9, transforms=transforms)
    routes = _routes(bag, settings, assembler)
    # What is sent once may have been logged after the first images. The earliest must win.
    for topic, add in routes:
        if topic not in images:
            for early in reversed(bag.first.get(topic, [])):
                if bag.types.get(topic) in TF_TYPES:
                    assembler.add_transforms(early, static=True, ahead=True)
                else:
                    add(early)

    for log_ns, topic, message in bag.messages({topic for topic, _ in routes}):  # noqa: B007
        if message is not None:
            for routed, add in routes:
                if routed == topic:
                    add(message)
        elif topic == settings.color_topic:
            assembler.lose_color(f"a message on {topic} is damaged")
        else:
            warn(f"a message on {topic} is damaged")
        if topic in images:
            yield from assembler.frames()
    yield from assembler.frames(final=True)


def _routes(
    bag: Bag, settings: SourceSettings, assembler: FrameAssembler
) -> list[tuple[str, Callable[[Message], None]]]:
    """Each topic to read and where its messages go. One calibration may serve both images."""
    if not settings.depth_topic:
        return [(settings.color_topic, assembler.add_color)]
    return [
        (settings.color_topic, assembler.add_color),
        (settings.depth_topic, assembler.add_depth),
        (settings.camera_info_topic, assembler.add_camera_info),
        (settings.depth_info_topic, assembler.add_depth_camera_info),
        *(
            (topic, partial(assembler.add_transforms, static=is_static(topic)))
            for topic, kind in bag.types.items()
            if kind in TF_TYPES
        ),
    ]
