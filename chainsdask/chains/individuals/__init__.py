"""Several individuals in a frame: each is found from its centroid, and neighbours are then solved together."""
