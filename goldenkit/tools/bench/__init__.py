"""`goldenkit bench`: times the kernels of cases that pass."""
