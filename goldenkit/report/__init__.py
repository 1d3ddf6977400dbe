"""Terminal, JUnit, Markdown and HTML views of the same results."""
