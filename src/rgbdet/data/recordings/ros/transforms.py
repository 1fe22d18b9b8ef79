"""The transform from a bag's depth camera to its colour camera, as a 4x4 matrix."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from rgbdet.data.recordings.ros.bag import TF_MESSAGE, Bag
from rgbdet.data.recordings.ros.topics import ImageTopic
from rgbdet.structures import Pose

# Drivers that publish a camera's fixed transforms on /tf repeat them within seconds.
TF_MESSAGES_READ = 5000


def from_realsense(bag: Bag, depth: ImageTopic, rgb: ImageTopic) -> np.ndarray | None:
    """A stream's `tf/N` takes points from reference frame N to that stream: the reverse of tf."""
    by_reference = []
    for stream in (depth, rgb):
        prefix = stream.base.removesuffix("image/data") + "tf/"
        topics = bag.topics("geometry_msgs/msg/Transform")
        found = {t.name.removeprefix(prefix): bag.first(t) for t in topics if prefix in t.name}
        by_reference.append({name: _matrix(m) for name, m in found.items() if m is not None})
    to_depth, to_rgb = by_reference
    for reference in sorted(to_depth.keys() & to_rgb.keys()):
        return to_rgb[reference] @ np.linalg.inv(to_depth[reference])
    return None


def from_tf(bag: Bag, depth: ImageTopic, rgb: ImageTopic) -> np.ndarray | None:
    """Through the frames' nearest common ancestor. Each link's first transform is used."""
    topics = bag.topics(TF_MESSAGE, "tf/msg/tfMessage")
    static_first = sorted(topics, key=lambda topic: "static" not in topic.name)
    parents: dict[str, tuple[str, np.ndarray]] = {}
    for logged in chain(*(islice(bag.messages(t), TF_MESSAGES_READ) for t in static_first)):
        for link in logged.message.transforms:
            if (child := link.child_frame_id.strip("/")) not in parents:
                parents[child] = link.header.frame_id.strip("/"), _matrix(link.transform)
        from_rgb = dict(_ancestors(rgb.frame_id, parents))
        for frame, from_depth in _ancestors(depth.frame_id, parents):
            if frame in from_rgb:
                return np.linalg.inv(from_rgb[frame]) @ from_depth
    return None


def _ancestors(
    frame: str, parents: dict[str, tuple[str, np.ndarray]]
) -> Iterator[tuple[str, np.ndarray]]:
    """The frame and those above it, each with the transform into it."""
    matrix = np.eye(4)
    for _ in range(len(parents) + 1):  # Bounded, since a damaged tree may have a loop.
        yield frame, matrix
        if frame not in parents:
            return
        frame, step = parents[frame]
        matrix = step @ matrix


def _matrix(transform: Any) -> np.ndarray:
    q, t = transform.rotation, transform.translation
    return Pose.of((t.x, t.y, t.z), np.array([q.x, q.y, q.z, q.w], float)).matrix
