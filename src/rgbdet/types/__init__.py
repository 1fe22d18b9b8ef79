"""The types of the public functions' keywords and results. At run time they are plain dicts."""
