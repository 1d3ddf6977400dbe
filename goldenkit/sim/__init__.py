"""The sim backend, which interprets the PTX that NVIDIA's compilers make of a kernel."""
