"""The cuda backend: NVRTC compiles, CuPy launches, and the driver's virtual memory calls guard the buffers."""
