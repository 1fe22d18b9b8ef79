"""Which install has each library that the light one, `pip install ./runtime`, leaves out."""

COMPLETE = (
    "The light install only predicts from an exported .onnx file. For the complete one, run "
    '`pip install ".[onnx]"` in a clone of rgbdet, with Python 3.12 to 3.14.'
)
FORMATS = 'Run: pip install "rgbdet[formats]"'
ROS = (
    "Source the setup.bash of ROS 2, in a venv that was made with --system-site-packages, after: "
    "sudo apt install ros-$ROS_DISTRO-vision-msgs ros-$ROS_DISTRO-tf2-ros-py"
)

CURES = {
    **dict.fromkeys(("huggingface_hub", "jinja2", "safetensors", "scipy"), COMPLETE),
    **dict.fromkeys(("timm", "torch", "torchvision", "transformers"), COMPLETE),
    **dict.fromkeys(("h5py", "imagecodecs", "OpenEXR"), FORMATS),
    **dict.fromkeys(("rclpy", "tf2_ros", "vision_msgs"), ROS),
}
