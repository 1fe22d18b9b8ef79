"""`extract` beside a plain rosbags loop that writes PNGs, which neither pairs nor registers.

Run: python benchmarks/extract.py REALSENSE.bag [FRAMES]. The bag's first images are repeated to
make bags of ten seconds and of a minute, or of FRAMES, since compression takes most of the time and
needs real pixels.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Writer
from timing import seconds, show

from rgbdet.api.extracting import extract

IMAGE, PERIOD = "sensor_msgs/msg/Image", 10**9 // 30


def lengthen(source, path, frames, compressed):
    writer, images = Writer(path), {}
    if compressed:
        writer.set_compression(Writer.CompressionFormat.LZ4)
    with AnyReader([source]) as reader, writer:
        store, outputs = reader.typestore, {}
        wanted = [c for c in reader.connections if c.msgtype.startswith(("sensor", "geometry"))]
        for connection, _, raw in reader.messages(wanted):
            topic, kind = connection.topic, connection.msgtype
            if topic in outputs:
                continue
            outputs[topic] = writer.add_connection(topic, kind, typestore=store)
            if kind == IMAGE:
                images[topic] = reader.deserialize(raw, kind)
            else:
                writer.write(outputs[topic], 1, raw)
        for now in range(PERIOD, (frames + 1) * PERIOD, PERIOD):
            for topic, image in images.items():
                stamp = replace(image.header.stamp, sec=now // 10**9, nanosec=now % 10**9)
                image = replace(image, header=replace(image.header, stamp=stamp))
                writer.write(outputs[topic], now, store.serialize_ros1(image, IMAGE))


def plain_loop(bag, out):
    out.mkdir()
    with AnyReader([bag]) as reader:
        connections = [c for c in reader.connections if c.msgtype == IMAGE]
        for connection, now, raw in reader.messages(connections):
            image = reader.deserialize(raw, IMAGE)
            if image.encoding == "rgb8":
                pixels = cv2.cvtColor(image.data.reshape(image.height, -1, 3), cv2.COLOR_RGB2BGR)
            else:
                pixels = image.data.view(np.uint16).reshape(image.height, -1)
            cv2.imwrite(out / f"{connection.id}-{now}.png", pixels)


def measure(name, bag, out, repeats):
    cpu = {}

    def run(work):
        shutil.rmtree(out, ignore_errors=True)
        start = time.process_time()
        work(bag, out)
        cpu[work] = time.process_time() - start

    show(name, *seconds(repeats, lambda: run(extract), lambda: run(plain_loop)), "rosbags loop")
    show("  CPU time", cpu[extract], cpu[plain_loop], "rosbags loop")


if __name__ == "__main__":
    short = int(sys.argv[2]) if sys.argv[2:] else 300
    long = [] if sys.argv[2:] else [(1800, "lz4", 1)]
    for frames, kind, repeats in [(short, "uncompressed", 3), (short, "lz4", 3), *long]:
        with tempfile.TemporaryDirectory() as scratch:
            lengthen(Path(sys.argv[1]), bag := Path(scratch, "a.bag"), frames, kind == "lz4")
            measure(f"extract {frames} frames, {kind}", bag, Path(scratch, "out"), repeats)
