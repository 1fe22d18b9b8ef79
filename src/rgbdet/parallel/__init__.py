"""Running on several threads, processes or machines."""
