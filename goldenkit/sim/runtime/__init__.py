"""Stands in for the CUDA runtime, so that host code can launch kernels on sim."""
