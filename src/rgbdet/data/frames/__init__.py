"""One frame on disk, and decoding it."""
