"""Reads PTX text, and decodes it into the engine's instructions."""
