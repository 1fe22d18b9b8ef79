"""Data sets: finding, reading, checking, splitting and batching them."""
