"""The cpu backend: the same .cu file, compiled by the host's C++ compiler and run one fiber to a thread."""
