"""Connects other libraries, such as Triton, to a backend."""
