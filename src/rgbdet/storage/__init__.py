"""Reading and writing files: limits, atomic writes, output folders and the cache."""
