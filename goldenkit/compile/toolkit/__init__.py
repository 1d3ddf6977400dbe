"""A CUDA toolkit for builds on sim: the real compiler, set up to keep PTX as text and to link to sim's runtime."""
