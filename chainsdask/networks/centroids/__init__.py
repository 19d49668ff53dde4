"""The centroid network, which finds subjects in a whole frame at any heading and size."""
