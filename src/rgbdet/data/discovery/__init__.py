"""Listing a dataset's files, and pairing each image with its labels, depth and intrinsics."""
