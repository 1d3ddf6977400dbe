"""Starts a worker: `python -m goldenkit.workers CONNECTION_FD LIFELINE_FD LIKELY_BACKEND`."""

import sys
from contextlib import suppress
from select import POLLIN, poll

from goldenkit.backends.head_start import head_start
from goldenkit.core.starting import lasting_imports

connection, lifeline, jobs = int(sys.argv[1]), int(sys.argv[2]), poll()
jobs.register(connection, POLLIN)
with lasting_imports(), head_start(sys.argv[3], has_work=lambda: bool(jobs.poll(0))):
    from goldenkit.workers.main import serve

with suppress(KeyboardInterrupt, EOFError):
    serve(connection, lifeline, sys.argv[3])
