"""Reading camera calibration files."""
