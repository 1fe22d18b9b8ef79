"""Faster and Mask R-CNN, on torchvision's proposal network and heads."""
