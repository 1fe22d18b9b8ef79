"""The release."""

__version__ = "0.4.0"

ARITHMETIC = "0.2.0"
"""The last release that changed features, encodings or estimates. Cache keys include it."""
