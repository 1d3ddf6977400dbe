"""The options of the pytest plugin. Every pytest run loads this module, so it imports the rest only for --goldenkit."""

# Older versions of pytest lack some of the types that the annotations name.
from __future__ import annotations

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("goldenkit").addoption
    add("--goldenkit", action="store_true", help="Collect each goldenkit case as a test.")
    add("--goldenkit-backend", metavar="NAME", help="As for `run`. Like each option below, it implies --goldenkit.")
    add("--goldenkit-rule", metavar="RULE", help="Replace every output's rule.")
    add("--goldenkit-cases", type=Path, metavar="DIR", help="Where the suites are.")
    add("--goldenkit-golden", type=Path, metavar="DIR", help="Where the case directories are.")
    add("--goldenkit-shard", metavar="I/N", help="Only the I-th of N equal shares of the cases, counting from 1.")
    add("--goldenkit-races", choices=("witness", "strict"), help="On sim, strict fails a case for any race.")
    add("--goldenkit-probe", action="store_true", help="Probe each case, as `goldenkit probe` does.")
    add(
        "--goldenkit-seconds",
        type=float,
        metavar="S",
        help="With --goldenkit-probe, the time to search each operation.",
    )
    add("--goldenkit-timeout", type=float, metavar="SECONDS", help="For each launch, compiling excluded.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "goldenkit_assumes(*entries): what `goldenkit exec --probe` is to leave out")
    given = [value for name, value in vars(config.option).items() if name.partition("_")[0] == "goldenkit"]
    if any(value is not None and value is not False for value in given):
        if getattr(pytest, "version_tuple", (0,))[:2] < (7, 4):
            raise pytest.UsageError("--goldenkit needs pytest 7.4 or later. Upgrade it, or use `goldenkit run`.")
        from goldenkit.cli.pytest_plugin.session import start

        start(config)
