"""What an output must hold, and which of its elements do not."""
