"""Bags of a made-up scene, written by `rosbags` as cameras' drivers publish them.

A red box stands at 0.8 m before a wall. In frame n the wall is at 2 m + n mm and the box has moved,
so each image and each depth map tells which frame it is.
"""

import struct

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

SIZE = 72, 96
COLOUR_FOCAL, DEPTH_FOCAL, BASELINE = 90.0, 60.0, 0.06
MS, EPOCH = 10**6, 1_700_000_000 * 10**9
STORES = {1: get_typestore(Stores.ROS1_NOETIC), 2: get_typestore(Stores.ROS2_HUMBLE)}
STORES[1].register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
# From a link's axes (x forward) to optical ones (z forward).
OPTICAL = (-0.5, 0.5, -0.5, 0.5)


def box_mask(n, focal=COLOUR_FOCAL, x=0.0, size=SIZE):
    """As a camera sees it that stands `x` metres to the right of the colour camera."""
    rows, columns = np.indices(size)
    across = (columns - (size[1] - 1) / 2) / focal * 0.8 + x
    down = (rows - (size[0] - 1) / 2) / focal * 0.8
    return (np.abs(across - (n % 20 - 10) * 0.01) < 0.12) & (np.abs(down) < 0.1)


def colour(n):
    return np.where(box_mask(n)[..., None], (220, 30, 30), (40, 90, 100 + n % 150)).astype("u1")


def depth(n, aligned=False):
    mask = box_mask(n) if aligned else box_mask(n, DEPTH_FOCAL, BASELINE)
    return np.where(mask, 800, 2000 + n).astype("u2")


def rvl(values):
    nibbles, flat, position, previous = [], values.ravel().tolist(), 0, 0

    def put(number):
        while number > 7:
            nibbles.append(8 | number & 7)
            number >>= 3
        nibbles.append(number)

    while position < len(flat):
        for is_hole in (True, False):
            start = position
            while position < len(flat) and (flat[position] == 0) == is_hole:
                position += 1
            put(position - start)
        for value in flat[start:position]:
            put(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    text = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    return np.frombuffer(bytes.fromhex(text), ">u4").astype("<u4").tobytes()


class BagWriter:
    """kind: bag, bag-lz4, bag-bz2, mcap, mcap-storage, db3, db3-file or db3-message."""

    def __init__(self, path, kind="bag", chunk=40_000):
        storage, _, compression = kind.partition("-")
        self.version = 1 if storage == "bag" else 2
        self.store, self.connections = STORES[self.version], {}
        if self.version == 1:
            self.writer = rosbag1.Writer(path)
            self.writer.chunk_threshold = chunk
            if compression:
                self.writer.set_compression(self.writer.CompressionFormat[compression.upper()])
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if storage == "mcap" else "SQLITE3"]
            self.writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode[compression.upper()]
                self.writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *error):
        self.writer.close()

    def make(self, kind, *values, **fields):
        return self.store.types[kind.replace("/", "/msg/")](*values, **fields)

    def header(self, stamp, frame):
        time = self.make("builtin_interfaces/Time", *divmod(stamp, 10**9))
        return self.make("std_msgs/Header", *[0] * (self.version == 1), time, frame)

    def write(self, topic, time, message, trailer=b""):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialize = self.store.serialize_ros1 if self.version == 1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], time, bytes(serialize(message, kind)) + trailer)

    def image(self, pixels, encoding, stamp=0, frame="", width=None):
        data = np.frombuffer(pixels.tobytes(), "u1")
        return self.make(
            "sensor_msgs/Image", self.header(stamp, frame), len(pixels), width or pixels.shape[1],
            encoding, int(pixels.dtype.byteorder == ">"), len(data) // len(pixels), data,
        )  # fmt: skip

    def compressed(self, data, form, stamp=0, frame=""):
        header = self.header(stamp, frame)
        return self.make("sensor_msgs/CompressedImage", header, form, np.frombuffer(data, "u1"))

    def compressed_depth(self, millimetres, form, stamp=0, frame=""):
        scale = offset = 0.0
        if form.startswith("32FC1"):
            scale = 100.0 * 101
            offset = 1 - scale / 10
            with np.errstate(divide="ignore"):
                inverse = scale / (millimetres / 1000) + offset
            millimetres = np.where(millimetres > 0, inverse, 0).astype("u2")
        if form.endswith("rvl"):
            body = struct.pack("<II", *millimetres.shape[::-1]) + rvl(millimetres)
        else:
            body = cv2.imencode(".png", millimetres)[1].tobytes()
        return self.compressed(struct.pack("<iff", 0, scale, offset) + body, form, stamp, frame)

    def info(self, focal, frame="", size=SIZE, distortion=(0.0,) * 5):
        k = np.array([focal, 0, (size[1] - 1) / 2, 0, focal, (size[0] - 1) / 2, 0, 0, 1])
        return self.make(
            "sensor_msgs/CameraInfo", self.header(0, frame), *size, "plumb_bob",
            np.array(distortion), k, np.eye(3).ravel(), np.c_[k.reshape(3, 3), np.zeros(3)].ravel(),
            0, 0, self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
        )  # fmt: skip

    def transform(self, translation, rotation=(0.0, 0.0, 0.0, 1.0)):
        vector = self.make("geometry_msgs/Vector3", *translation)
        quaternion = self.make("geometry_msgs/Quaternion", *rotation)
        return self.make("geometry_msgs/Transform", vector, quaternion)

    def tf(self, camera="camera"):
        links = (
            ("link", "color", self.transform((0.0, BASELINE, 0.0))),
            ("color", "color_optical", self.transform((0.0, 0.0, 0.0), OPTICAL)),
            ("link", "depth_optical", self.transform((0.0, 0.0, 0.0), OPTICAL)),
        )
        stamped = [
            self.make(
                "geometry_msgs/TransformStamped",
                self.header(0, f"{camera}_{parent}"),
                f"{camera}_{child}",
                transform,
            )
            for parent, child, transform in links
        ]
        return self.make("tf2_msgs/TFMessage", stamped)

    def calibration(self, camera="camera", tf="/tf_static", focal=COLOUR_FOCAL):
        for stream, own in (("color", focal), ("depth", DEPTH_FOCAL)):
            info = self.info(own, f"{camera}_{stream}_optical")
            self.write(f"/{camera}/{stream}/camera_info", EPOCH, info)
        if tf:
            self.write(tf, EPOCH, self.tf(camera))

    def colour(self, n, stamp=None, camera="camera", jpeg=False):
        topic, frame = f"/{camera}/color/image_raw", f"{camera}_color_optical"
        stamp = time_of(n) if stamp is None else stamp
        if jpeg:
            data = cv2.imencode(".jpg", colour(n)[..., ::-1])[1].tobytes()
            message = self.compressed(data, "rgb8; jpeg compressed bgr8", stamp, frame)
            self.write(f"{topic}/compressed", time_of(n), message)
        else:
            self.write(topic, time_of(n), self.image(colour(n), "rgb8", stamp, frame))

    def depth(self, n, stamp=None, camera="camera", form=None):
        topic, frame = f"/{camera}/depth/image_rect_raw", f"{camera}_depth_optical"
        stamp = time_of(n) + 4 * MS if stamp is None else stamp
        if form:
            message = self.compressed_depth(depth(n), form, stamp, frame)
            self.write(f"{topic}/compressedDepth", time_of(n) + 9 * MS, message)
        else:
            self.write(topic, time_of(n) + 9 * MS, self.image(depth(n), "16UC1", stamp, frame))


def time_of(n):
    return EPOCH + n * 100 * MS


def write_bag(path, kind="bag", frames=range(6), jpeg=False, form=None, **calibration):
    with BagWriter(path, kind) as bag:
        bag.calibration(**calibration)
        for n in frames:
            bag.colour(n, jpeg=jpeg)
            bag.depth(n, form=form)
    return path
