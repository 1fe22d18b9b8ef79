"""Scores: COCO and VOC average precision."""
