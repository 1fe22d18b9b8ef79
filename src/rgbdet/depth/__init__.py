"""Depth: its files, its camera, its geometry and its encodings."""
