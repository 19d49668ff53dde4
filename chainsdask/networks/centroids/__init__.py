"""The centroid network, which finds individuals in a whole frame at any heading and size."""
