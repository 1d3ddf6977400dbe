"""Starts a worker: `python -m goldenkit.workers CONNECTION_FD LIFELINE_FD`."""

import sys
from contextlib import suppress

from goldenkit.workers.serving import serve

with suppress(KeyboardInterrupt, EOFError):
    serve(int(sys.argv[1]), int(sys.argv[2]))
