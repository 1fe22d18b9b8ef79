"""Pictures of frames, depth and detections."""
