"""Depth from a single picture."""
