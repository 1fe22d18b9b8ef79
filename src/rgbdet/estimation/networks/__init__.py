"""The estimators that rgbdet trains."""
