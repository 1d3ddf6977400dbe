"""Where the `goldenkit` command starts. It prepares the process, and turns errors into messages."""

import os
import signal
import sys
from io import TextIOWrapper

from goldenkit.core.processes import python_environment


def main() -> None:
    if sys.flags.optimize:  # the asserts of a suite's check() would be compiled away
        os.execve(sys.executable, [sys.executable, "-Pm", "goldenkit", *sys.argv[1:]], python_environment())
    # A closed stream is None, and the first file to be opened would take its number.
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "w" if number else "r"))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A cancelled CI job then cleans up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        from goldenkit.cli.group import goldenkit

        sys.exit(goldenkit.main(prog_name="goldenkit", standalone_mode=False))
    except (Exception, KeyboardInterrupt) as error:
        from goldenkit.cli.group import EXPLAINED, explain

        if not isinstance(error, EXPLAINED):
            raise
        sys.exit(explain(error))
