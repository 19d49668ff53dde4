"""Small networks, their training and their inference; and the pretrained backbone."""
