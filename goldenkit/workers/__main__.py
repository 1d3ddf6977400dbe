"""Starts a worker: `python -m goldenkit.workers CONNECTION_FD LIFELINE_FD`."""

import sys
from contextlib import suppress

from goldenkit.backends.cuda.head_start import head_start
from goldenkit.core.starting import lasting_imports

with lasting_imports(), head_start():
    from goldenkit.workers.main import serve

with suppress(KeyboardInterrupt, EOFError):
    serve(int(sys.argv[1]), int(sys.argv[2]))
