"""The ROS 2 node, `rgbdet-ros`. Only `node`, `inputs` and `messages` import ROS."""
