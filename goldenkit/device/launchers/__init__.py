"""Calls the host functions that launch kernels, and watches what they ask of the CUDA runtime."""
