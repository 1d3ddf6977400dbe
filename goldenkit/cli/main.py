"""Where the `goldenkit` command starts. It imports little, so that a worker can load while the rest of it does."""

import os
import signal
import sys
from contextlib import ExitStack
from importlib import import_module

from goldenkit.core.starting import lasting_imports, python_environment


def main() -> None:
    if sys.flags.optimize:  # the asserts of a suite's check() would be compiled away
        os.execve(sys.executable, [sys.executable, "-Pm", "goldenkit", *sys.argv[1:]], python_environment())
    # A closed stream is None, and the first file to be opened would take its number.
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "w" if number else "r"))
    # A cancelled CI job then cleans up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            # Each round of --watch starts its own.
            if sys.argv[1:2] == ["run"] and "--watch" not in sys.argv:
                from goldenkit.workers.child import one_started_early

                stack.enter_context(one_started_early())
            with lasting_imports():
                from goldenkit.cli.group import COMMANDS, goldenkit

                for name in COMMANDS.keys() & sys.argv[1:2]:
                    import_module(f"goldenkit.cli.commands.{name}")
            sys.exit(goldenkit.main(prog_name="goldenkit", standalone_mode=False))
    except (Exception, KeyboardInterrupt) as error:
        from goldenkit.cli.group import EXPLAINED, explain

        if not isinstance(error, EXPLAINED):
            raise
        sys.exit(explain(error))
