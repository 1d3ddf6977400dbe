"""The one judge of an output, whether it is in memory or in a file."""
