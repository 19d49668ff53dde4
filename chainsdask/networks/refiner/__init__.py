"""The refiner: a small convolutional network that places every part in a crop that is aligned to a rough pose."""
