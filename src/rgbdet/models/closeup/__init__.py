"""Our two-stage detector: a dense head proposes boxes, and an RoI head refines each from a crop."""
