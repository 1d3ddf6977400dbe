"""The interpreter, which is C++, and the code that builds and calls it."""
