"""Training depth estimators."""
