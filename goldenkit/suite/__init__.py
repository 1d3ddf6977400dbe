"""Suites: what users write, and finding and selecting their cases."""
