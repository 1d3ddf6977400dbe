"""Triton kernels that a case's `launch` calls. Triton itself is imported only once the suite has imported it."""
