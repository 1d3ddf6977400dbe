"""Files on disk: their formats, and the directory of a case."""
