"""A `cuda` device for PyTorch on sim, and guards for its tensors on a real card."""
