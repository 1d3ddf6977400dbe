"""What every backend shares: buffers, arguments, the launch, and the interface that a backend implements."""
