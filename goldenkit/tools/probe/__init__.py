"""Tries a case at the sizes and on the values that break kernels in the field."""
