"""Images of frames, depth and detections."""
