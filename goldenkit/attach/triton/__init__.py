"""Runs Triton's kernels in the current session. This is imported only once the user's code has imported Triton."""
