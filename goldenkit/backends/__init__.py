"""Where kernels run: one interface and one registry, with a folder for each backend."""
