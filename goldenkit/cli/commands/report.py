"""`goldenkit report`."""

from pathlib import Path

import click

from goldenkit.cli.outputs import Reports, takes_reports
from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown
from goldenkit.formats.report import read_report
from goldenkit.report.console import Screen
from goldenkit.report.merge import merge
from goldenkit.report.terminal import print_report


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False, path_type=Path))
@click.option("--allow-missing", is_flag=True, help="Count a missing shard as not judged, and show the rest.")
@takes_reports
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def report(files: tuple[Path, ...], allow_missing: bool, reports: Reports, verbose: bool) -> int:
    """Merge JSON reports and render them in any format.

    Each FILE is one that --json wrote. The exit code is the one that a single run of all their cases would have had.
    """
    if (merged := reports.path("json")) and merged.is_file() and _is_shard(merged):  # `report --json shard*.json`
        raise click.UsageError(f"--json would replace {shown(merged)}, a shard's report. Choose another name.")
    reports.claim(reading=files)
    names = [shown(path) for path in files]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise click.UsageError(f"{repeated} is given twice. Give each report once.")
    run = merge(dict(zip(names, map(read_report, files), strict=True)), allow_missing=allow_missing)
    print_report(Screen(), run, verbose=verbose)
    return reports.write(run)


def _is_shard(path: Path) -> bool:
    try:
        return read_report(path).shard is not None
    except StoreError:
        return False
