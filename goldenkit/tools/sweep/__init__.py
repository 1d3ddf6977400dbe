"""Searches the ranges of an operation for the smallest case that its kernel fails."""
