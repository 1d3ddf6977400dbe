"""Turns the calls that `goldenkit record` has kept into a suite and its golden files."""
