"""Publish objects in 3D on `detections`, from the topics `image`, `depth` and `camera_info`.

Usage: ros2_node.py RUN_OR_ONNX_FILE --ros-args -r image:=... -r depth:=... -r camera_info:=...
Depth must be registered to colour.
"""

import sys

import message_filters
import rclpy
from cv_bridge import CvBridge
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

import rgbdet

TOPICS = {"image": Image, "depth": Image, "camera_info": CameraInfo}


def detections(model, image, depth, info):
    bridge, message = CvBridge(), Detection3DArray(header=image.header)
    found = model.predict(
        bridge.imgmsg_to_cv2(image, "rgb8"),
        bridge.imgmsg_to_cv2(depth),
        camera={"width": info.width, "height": info.height, "k": list(info.k)},
        depth_unit="m" if depth.encoding == "32FC1" else "mm",
    )
    for record in found.to_records():
        if record["position_m"]:
            detection, result = Detection3D(header=image.header), ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = record["label"], record["score"]
            centre, size = detection.bbox.center.position, detection.bbox.size
            centre.x, centre.y, centre.z = record["position_m"]
            size.x, size.y, size.z = record["size_m"]
            result.pose.pose = detection.bbox.center
            detection.results.append(result)
            message.detections.append(detection)
    return message


def main(path):
    rclpy.init()
    model, node = rgbdet.load(path), rclpy.create_node("rgbdet")
    publisher = node.create_publisher(Detection3DArray, "detections", 10)
    inputs = [
        message_filters.Subscriber(node, kind, topic, qos_profile=qos_profile_sensor_data)
        for topic, kind in TOPICS.items()
    ]

    def answer(*messages):
        try:
            publisher.publish(detections(model, *messages))
        except rgbdet.RgbdetError as error:
            node.get_logger().error(str(error))

    together = message_filters.ApproximateTimeSynchronizer(inputs, queue_size=5, slop=0.03)
    together.registerCallback(answer)
    rclpy.spin(node)


if __name__ == "__main__":
    main(sys.argv[1])
