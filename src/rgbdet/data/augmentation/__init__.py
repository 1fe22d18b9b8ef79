"""More varied training samples: copy-paste with depth, other viewpoints, other colour."""
