"""The types that pass between layers. `structures.batch` holds those that need PyTorch."""

from rgbdet.structures.boxes3d import Boxes3D
from rgbdet.structures.camera import Camera, Size, box_scale, same_shape
from rgbdet.structures.depth_map import DepthKind, DepthMap
from rgbdet.structures.detections import Category, Detections
from rgbdet.structures.masks import Masks
from rgbdet.structures.pose import Pose
from rgbdet.structures.sample import Sample

__all__ = [
    "Boxes3D",
    "Camera",
    "Category",
    "DepthKind",
    "DepthMap",
    "Detections",
    "Masks",
    "Pose",
    "Sample",
    "Size",
    "box_scale",
    "same_shape",
]
