"""A small U-Net, which both the refiner and the centroid network are."""
