"""Generating golden files, and knowing when they are stale."""
