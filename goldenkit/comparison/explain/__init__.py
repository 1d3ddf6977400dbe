"""Where the wrong elements are, what they look like, and their maps."""
