"""Case directories: manifests, .bin files, and the decision to use, check or generate them."""
