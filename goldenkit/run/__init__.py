"""Running cases: the checks of one case, the worker process that makes them, and its supervisor."""
