"""The chains model (Karlinsky, Dinerstein, Harari and Ullman, CVPR 2010), for parts and whole objects."""
