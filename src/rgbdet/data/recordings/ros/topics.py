"""Finding a bag's colour and depth topics."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from rgbdet.base.errors import RgbdetError, nearest
from rgbdet.config.recordings import RecordingOptions
from rgbdet.data.discovery import naming
from rgbdet.data.frames.image_space import RECTIFIED_WORDS
from rgbdet.data.recordings.ros import images
from rgbdet.data.recordings.ros.bag import COMPRESSED_IMAGE, IMAGE, Bag
from rgbdet.data.recordings.ros.chunked import Topic
from rgbdet.structures import Size

NOT_DEPTH_WORDS = frozenset(
    {"ir", "infra", "infrared", "amplitude", "intensity", "confidence", "disparity", "thermal"}
)
_TRANSPORT = re.compile(r"/(compressed|compressedDepth)$")
_REGISTERED = re.compile(r"(aligned|registered)(?!.*to_(ir|infra))|depth_to_(rgb|colou?r)")
MESSAGES_PROBED = 3


@dataclass(frozen=True)
class ImageTopic:
    """kind: by its pixels. A topic that cannot be decoded has the reason in `problem`.

    rectified: overrules what its name says.
    """

    topic: Topic
    kind: Literal["colour", "grey", "depth", "unreadable"]
    size: Size = (0, 0)
    frame_id: str = ""
    problem: str = ""
    rectified: bool | None = None

    @property
    def name(self) -> str:
        return self.topic.name

    @property
    def base(self) -> str:
        """Its name without the transport, such as `/compressed`."""
        return _TRANSPORT.sub("", self.name)

    @property
    def namespace(self) -> str:
        return self.base.rpartition("/")[0]

    @property
    def words(self) -> set[str]:
        return set(naming.words(self.base))

    @property
    def is_rectified(self) -> bool:
        named = not RECTIFIED_WORDS.isdisjoint(self.words)
        return named if self.rectified is None else self.rectified

    def is_registered_to(self, rgb: ImageTopic) -> bool:
        """Whether its name says so, as `aligned_depth_to_color` does."""
        return bool(_REGISTERED.search(self.base.lower())) and "to_depth" not in rgb.base

    def __str__(self) -> str:
        return f"{self.name} ({self.problem or f'{self.kind}, {self.size[1]}x{self.size[0]}'})"


def describe(topic: Topic, message: Any, pixels: np.ndarray) -> ImageTopic:
    """By one of its messages, and that message's decoded pixels."""
    size, frame_id = pixels.shape[:2], message.header.frame_id.strip("/")
    if pixels.ndim == 3:
        return ImageTopic(topic, "colour", size, frame_id)
    return ImageTopic(topic, "grey" if pixels.itemsize == 1 else "depth", size, frame_id)


def image_topics(bag: Bag) -> list[ImageTopic]:
    return [_probe(bag, topic) for topic in bag.topics(IMAGE, COMPRESSED_IMAGE)]


def _probe(bag: Bag, topic: Topic) -> ImageTopic:
    problem = "no message can be read"
    for logged in islice(bag.messages(topic), MESSAGES_PROBED):
        try:
            pixels = images.decode(logged.message)
        except Exception as error:
            form = getattr(logged.message, "format", None)
            problem = str(error) if form is None else f"its {form!r} images cannot be decoded"
            continue
        return describe(topic, logged.message, pixels)
    return ImageTopic(topic, "unreadable", problem=problem)


def choose_rgb(path: Path, topics: list[ImageTopic], options: RecordingOptions) -> ImageTopic:
    if options.rgb_topic:
        return _named(options.rgb_topic, topics, "--rgb-topic", ("colour", "grey", "depth"))
    # A coloured view of depth is no colour camera, and a grey camera is the last resort.
    found = [t for t in topics if t.kind in ("colour", "grey") and naming.role(t.base) != "depth"]
    found = found or [t for t in topics if t.kind == "colour"]
    if any(t.problem and "depth" not in t.words for t in topics):
        found = [t for t in found if t.kind == "colour"]
    if not found:
        cure = f"Choose one with --rgb-topic: {_listed(topics)}." if topics else "Record them too."
        raise RgbdetError(path, "no colour images can be read from it", cure)
    found = naming.prefer(found, lambda t: t.kind == "colour", _is_camera)
    if given := options.depth_topic:
        found = _nearest_to(_named(given, topics, "--depth-topic", ("depth",)), found)
    return _only(path, found, "colour", "--rgb-topic")


def choose_depth(
    path: Path, topics: list[ImageTopic], rgb: ImageTopic, options: RecordingOptions
) -> ImageTopic | None:
    if options.depth_topic:
        return _named(options.depth_topic, topics, "--depth-topic", ("depth",))
    found = [t for t in topics if t.kind == "depth" and NOT_DEPTH_WORDS.isdisjoint(t.words)]
    if not (found := [t for t in found if t != rgb]):
        if unusable := [t for t in topics if "depth" in t.words and t.base != rgb.base]:
            cause = f"its depth holds no distances that can be read: {_listed(unusable)}"
            cure = "Record depth raw or as compressedDepth, or pass --depth none."
            raise RgbdetError(path, cause, cure)
        return None
    found = naming.prefer(
        _nearest_to(rgb, found),
        lambda t: t.is_registered_to(rgb),
        lambda t: t.frame_id == rgb.frame_id,
        lambda t: "depth" in t.words,
    )
    depth = _only(path, found, "depth", "--depth-topic")
    cameras = [t for t in topics if t.kind == "colour" and _is_camera(t)]
    owners = _nearest_to(depth, [rgb, *cameras])
    if rgb not in owners and depth.frame_id != rgb.frame_id:
        cause = f"{depth.name} belongs to {owners[0].name}, and not to {rgb.name}"
        raise RgbdetError(path, cause, "Choose it with --depth-topic, or pass --depth none.")
    return depth


def _is_camera(topic: ImageTopic) -> bool:
    """And not a coloured view of depth or infrared."""
    return "depth" not in topic.words and NOT_DEPTH_WORDS.isdisjoint(topic.words)


def _nearest_to(other: ImageTopic, topics: list[ImageTopic]) -> list[ImageTopic]:
    """Those whose names share most leading namespaces with it, as one device's topics do."""
    own = set(PurePosixPath(other.base).parents)
    shared = [len(own.intersection(PurePosixPath(topic.base).parents)) for topic in topics]
    return [t for t, steps in zip(topics, shared, strict=True) if steps == max(shared)]


def _only(path: Path, topics: list[ImageTopic], kind: str, option: str) -> ImageTopic:
    """Of one image in several forms: uncompressed, and as the sensor gave it."""
    forms = {(t.namespace, re.sub("_(raw|rect|colou?r|mono)", "", t.base)) for t in topics}
    if len(forms) > 1:
        cause = f"it has several {kind} topics: {_listed(topics)}"
        raise RgbdetError(path, cause, f"Choose one with {option}.")
    return min(topics, key=lambda t: (t.is_rectified, t.name != t.base, t.name))


def _named(name: str, topics: list[ImageTopic], option: str, kinds: tuple[str, ...]) -> ImageTopic:
    usable = [topic for topic in topics if topic.kind in kinds]
    for topic in usable:
        if topic.name.strip("/") == name.strip("/"):
            return topic
    cure = f"{nearest(name, [t.name for t in usable])}The bag has: {_listed(topics)}."
    raise RgbdetError(option, f"{name} is no topic with {kinds[0]} images", cure)


def _listed(topics: list[ImageTopic]) -> str:
    return ", ".join(map(str, topics)) or "no image topics"
