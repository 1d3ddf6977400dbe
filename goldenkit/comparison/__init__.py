"""Judges an output against its golden, and explains how a wrong one differs."""
