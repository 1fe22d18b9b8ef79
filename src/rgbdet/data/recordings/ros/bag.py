"""A bag's topics and decoded messages, whichever files they are stored in."""

from __future__ import annotations

import re
import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rgbdet.base.extras import optional
from rgbdet.data.discovery import naming
from rgbdet.data.recordings.ros import mcap, ros1, sqlite
from rgbdet.data.recordings.ros.chunked import ChunkedFile, Topic, zstd
from rgbdet.storage.files import MAX_FRAME_BYTES, parsing

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ROS1_FILE = re.compile(r"\.bag(\.active)?$", re.IGNORECASE)
_ROS2_FILE = re.compile(r"(_\d+)?\.(mcap|db3)(\.zstd)?$", re.IGNORECASE)


class Logged(NamedTuple):
    """time: when the recorder received it, in nanoseconds. raw: its bytes.

    depth_unit: metres per stored unit, which newer RealSense bags append to an image.
    """

    time: int
    message: Any
    raw: memoryview
    depth_unit: float | None = None

    @property
    def stamp(self) -> int:
        """When the sensor took it, in nanoseconds."""
        stamp = self.message.header.stamp
        return stamp.sec * 10**9 + stamp.nanosec


def bag_files(path: Path) -> list[Path]:
    """The files of one bag in order, or none if `path` is no bag."""
    if not path.is_dir():
        return [path] if _ROS1_FILE.search(path.name) or _ROS2_FILE.search(path.name) else []
    names = [entry.name for entry in path.iterdir() if not entry.name.startswith(".")]
    parts = sorted(filter(_ROS2_FILE.search, names), key=naming.natural)
    # A recorder that was killed wrote no metadata.yaml, and may not have compressed its last file.
    stems = {_ROS2_FILE.sub("", re.sub("-(wal|shm|journal)$", "", name)) for name in names}
    if "metadata.yaml" not in names and len(stems) != 1:
        return []
    return [path / name for name in parts if name.removesuffix(".zstd") not in {*parts} - {name}]


@cache
def _typestore(encoding: str) -> Any:
    """The standard message types, which are the same in every release of ROS 1, and of ROS 2."""
    typesys = optional("rosbags.typesys", "recordings", "reading a bag")
    if encoding == "cdr":
        return typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC)
    store.register(
        typesys.get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_MESSAGE)
    )
    return store


class Bag:
    """`stack` closes its files."""

    def __init__(self, files: list[Path], stack: ExitStack) -> None:
        optional("rosbags", "recordings", "reading a bag")
        self._files = [_open(path, stack) for path in files]
        self._undecodable = False
        self.counts = sum((file.topics() for file in self._files), Counter[Topic]())

    @property
    def intact(self) -> bool:
        return not self._undecodable and all(file.intact for file in self._files)

    def topics(self, *types: str) -> list[Topic]:
        return sorted(t for t in self.counts if t.type in types and t.encoding in ("ros1", "cdr"))

    def messages(self, topic: Topic) -> Iterator[Logged]:
        store = _typestore(topic.encoding)
        for file in self._files:
            for time, raw in file.messages(topic):
                try:
                    logged = _decode(store, topic, time, raw)
                except Exception:
                    self._undecodable = True
                else:
                    yield logged

    def first(self, topic: Topic) -> Any:
        """Its first message, or None."""
        return next((logged.message for logged in self.messages(topic)), None)


def _decode(store: Any, topic: Topic, time: int, raw: memoryview) -> Logged:
    kind = TF_MESSAGE if topic.type == "tf/msg/tfMessage" else topic.type
    if topic.encoding == "cdr":
        if raw[:4] == ZSTD_MAGIC:  # rosbag2's compression mode `message`.
            raw = memoryview(zstd().ZstdDecompressor().decompress(raw, MAX_FRAME_BYTES))
        return Logged(time, store.deserialize_cdr(raw, kind), raw)
    try:
        return Logged(time, store.deserialize_ros1(raw, kind), raw)
    except Exception:
        if kind != IMAGE:
            raise
    (unit,) = struct.unpack("<f", raw[-4:])
    return Logged(time, store.deserialize_ros1(raw[:-4], kind), raw, unit)


def _open(path: Path, stack: ExitStack) -> ChunkedFile | sqlite.SqliteFile:
    with parsing(path, "a bag", "Copy or record it again."):
        if path.suffix == ".zstd":
            path = _unpacked(path, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        file = stack.enter_context(path.open("rb"))
        head = file.read(len(sqlite.MAGIC))
        if head == sqlite.MAGIC:
            return stack.enter_context(closing(sqlite.SqliteFile(path)))
        for magic, parse in ((ros1.MAGIC, ros1.parse_record), (mcap.MAGIC, mcap.RecordParser())):
            if head.startswith(magic):
                file.seek(len(magic))
                return ChunkedFile(file, parse)
        if not head:  # The last file of a split bag may be empty, if the recorder was killed.
            return ChunkedFile(file, ros1.parse_record)
        raise ValueError("it is neither a ROS 1 bag of format 2.0, nor MCAP, nor SQLite")


def _unpacked(path: Path, folder: Path) -> Path:
    """rosbag2's compression mode `file`. What is missing of a shortened file shows later."""
    with zstd().open(path) as packed, (folder / path.stem).open("wb") as file, suppress(EOFError):
        shutil.copyfileobj(packed, file)
    return folder / path.stem
