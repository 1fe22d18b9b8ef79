"""Detectors of the transformers library, such as DETR, RT-DETR and D-FINE."""
