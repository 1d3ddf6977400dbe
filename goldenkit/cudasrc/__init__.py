"""CUDA source: its files, options, signatures and host code, and NVRTC."""
