"""What stands between other libraries and a backend: PyTorch's device, Triton, and commands run under `exec`."""
