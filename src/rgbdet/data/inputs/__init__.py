"""What `predict` and the depth commands take: images, folders and video."""
