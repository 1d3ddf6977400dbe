"""Holds what the backends that run kernels in this process have in common."""
