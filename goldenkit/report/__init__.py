"""Terminal, JSON and JUnit views of the same results."""
