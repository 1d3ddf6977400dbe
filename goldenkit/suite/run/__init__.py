"""Runs cases in workers, and keeps the tree of files that a run leaves."""
