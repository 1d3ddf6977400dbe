"""CUDA source: its files, options, signatures and host code, and the compilers for a GPU."""
