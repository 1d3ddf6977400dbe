"""What `sweep` and `probe` share: looking for a failing case among variations, and shrinking it."""
