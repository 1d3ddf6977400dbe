"""Keeps the calls of one function, in the processes of a command under `goldenkit record`."""
