"""Answers the calls to CUDA of binaries that the toolkit has built: PyTorch extensions, libraries and programs."""
