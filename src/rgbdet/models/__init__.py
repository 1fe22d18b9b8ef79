"""Backbones, fusions and detectors."""
