"""Bags and phone scans, read as RGB-D frames."""
