"""Objects in 3D: their points, the plane that they stand on, and their oriented boxes."""
