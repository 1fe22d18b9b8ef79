"""A stand-in for rclpy and tf2_ros, whose messages go through real CDR serialisation.

Its message classes are made from ROS's definitions, and are as strict as rclpy's: slots, exact
number types, and `array.array` for sequences.
"""

import array
import sys
import threading
from collections import defaultdict
from types import ModuleType, SimpleNamespace

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

RESULTS = "std_msgs/Header header\nObjectHypothesisWithPose[] results\n"
VISION_MSGS = {  # Release 4, of Humble and later.
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\n"
    "geometry_msgs/PoseWithCovariance pose",
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position\nfloat64 theta",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    **{f"Detection{n}D": f"{RESULTS}BoundingBox{n}D bbox\nstring id" for n in (2, 3)},
    **{
        f"Detection{n}DArray": f"std_msgs/Header header\nDetection{n}D[] detections" for n in (2, 3)
    },
}
STORE = get_typestore(Stores.ROS2_HUMBLE)
for name, text in VISION_MSGS.items():
    STORE.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
SENSOR_DATA = object()


def _default(kind, detail):
    if kind == Nodetype.NAME:
        return CLASSES[detail]()
    if kind == Nodetype.BASE:
        return {"s": "", "f": 0.0, "b": False}.get(detail[0][0], 0)
    (inner, base), length = detail
    if inner == Nodetype.NAME:
        return []
    return np.zeros(length) if length else array.array(np.dtype(base[0]).char)


class Message:
    __slots__ = ()

    def __init__(self, **values):
        for name, definition in STORE.fielddefs[self.kind][1]:
            object.__setattr__(self, name, _default(*definition))
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name, value):
        assert type(value) is type(getattr(self, name)), f"{self.kind}.{name}: {type(value)}"
        object.__setattr__(self, name, value)


CLASSES = {
    kind: type(kind.rpartition("/")[2], (Message,), {"__slots__": [*dict(own)], "kind": kind})
    for kind, (_, own) in STORE.fielddefs.items()
    if "kind" not in dict(own)
}


def to_rclpy(value, like=None):
    if isinstance(like, array.array):
        return array.array(like.typecode, value.tobytes())
    if isinstance(value, list):
        return [to_rclpy(item) for item in value]
    if not hasattr(value, "__msgtype__"):
        return value
    message = CLASSES[value.__msgtype__]()
    for name in message.__slots__:
        setattr(message, name, to_rclpy(getattr(value, name), getattr(message, name)))
    return message


def to_rosbags(value):
    if isinstance(value, Message):
        return STORE.types[value.kind](*(to_rosbags(getattr(value, n)) for n in value.__slots__))
    return [to_rosbags(item) for item in value] if isinstance(value, list) else value


class Ros:
    """One process with one node. published: by topic, as a subscriber would decode them."""

    def __init__(self, monkeypatch):
        self.running, self.links = False, {}
        self.subscriptions, self.published = defaultdict(list), defaultdict(list)
        self.logged, self.changed = defaultdict(list), threading.Condition()
        modules = defaultdict(dict)
        for kind, own in CLASSES.items():
            modules[kind.rpartition("/")[0].replace("/", ".")][own.__name__] = own
        verbs = "init", "ok", "try_shutdown", "create_node", "spin"
        modules |= {
            "rclpy": {name: getattr(self, name) for name in verbs},
            "rclpy.qos": {"qos_profile_sensor_data": SENSOR_DATA},
            "rclpy.duration": {"Duration": lambda *, seconds: seconds},
            "rclpy.time": {"Time": type("Time", (), {"from_msg": staticmethod(lambda m: m)})},
            "tf2_ros": {"Buffer": lambda: self, "TransformListener": lambda buffer, node: None},
        }
        for name, contents in modules.items():
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            vars(module).update(contents)
        for name in ("node", "inputs", "messages"):  # They would keep an earlier test's stand-in.
            monkeypatch.delitem(sys.modules, f"rgbdet.ros.{name}", raising=False)

    def init(self, *, args):
        pairs = [
            (flag, *text.split(":=")) for flag, text in zip(args[2::2], args[3::2], strict=True)
        ]
        self.remaps = {f"/{name}": value for flag, name, value in pairs if flag == "-r"}
        self.parameters = {name: value for flag, name, value in pairs if flag == "-p"}
        self.running = True

    def ok(self):
        return self.running

    def try_shutdown(self):
        self.running = False

    def spin(self, node):
        self.while_spinning()

    def create_node(self, name):
        return self

    def declare_parameter(self, name, value, descriptor):
        assert descriptor.dynamic_typing or value is not None
        return SimpleNamespace(value=self.parameters.get(name, value))

    def get_logger(self):
        def at(level):
            return lambda text, throttle_duration_sec=0: self.logged[level].append(text)

        return SimpleNamespace(**{level: at(level) for level in ("info", "warning", "error")})

    def resolve_topic_name(self, topic, *, only_expand=False):
        name = "/" + topic.lstrip("/")
        return name if only_expand else self.remaps.get(name, name)

    def create_subscription(self, msg_type, topic, callback, qos_profile):
        assert qos_profile is SENSOR_DATA
        self.subscriptions[self.resolve_topic_name(topic), msg_type.kind].append(callback)

    def create_publisher(self, msg_type, topic, qos_profile):
        def publish(message):
            assert type(message) is msg_type
            data = STORE.serialize_cdr(to_rosbags(message), message.kind)
            with self.changed:
                self.published[topic].append(STORE.deserialize_cdr(data, message.kind))
                self.changed.notify_all()

        return SimpleNamespace(publish=publish)

    def lookup_transform(self, target, source, time, timeout):
        def to_root(frame):
            if frame not in self.links:
                return frame, np.eye(4)
            parent, matrix = self.links[frame]
            root, above = to_root(parent)
            return root, above @ matrix

        (root, into), (other, out_of) = to_root(target), to_root(source)
        if root != other:
            raise LookupError(f'"{target}" and "{source}" are not part of the same tree')
        matrix, stamped = np.linalg.inv(into) @ out_of, CLASSES[TRANSFORM]()
        t, q = stamped.transform.translation, stamped.transform.rotation
        t.x, t.y, t.z = matrix[:3, 3].tolist()
        q.x, q.y, q.z, q.w = Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()
        return stamped

    def replay(self, bag, after_each=lambda: None):
        with AnyReader([bag], default_typestore=STORE) as reader:
            for connection, _, data in reader.messages():
                message = to_rclpy(reader.deserialize(data, connection.msgtype))
                for link in getattr(message, "transforms", ()):
                    self.links[link.child_frame_id] = (
                        link.header.frame_id,
                        matrix_of(link.transform),
                    )
                for callback in self.subscriptions[connection.topic, connection.msgtype]:
                    callback(message)
                after_each()


TRANSFORM = "geometry_msgs/msg/TransformStamped"


def matrix_of(transform):
    """Of a Transform or a Pose."""
    t = getattr(transform, "translation", None) or transform.position
    q = getattr(transform, "rotation", None) or transform.orientation
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
    matrix[:3, 3] = t.x, t.y, t.z
    return matrix
