"""Datasets: finding, reading, checking, splitting and batching them."""
