"""`goldenkit report`."""

from pathlib import Path

import click

from goldenkit.cli.reporting import Reports, takes_reports
from goldenkit.files import shown
from goldenkit.report.console import Screen
from goldenkit.report.merge import merge
from goldenkit.report.terminal import print_report
from goldenkit.report_format import read_report


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False, path_type=Path))
@click.option("--allow-missing", is_flag=True, help="Count a missing shard as not judged, and show the rest.")
@takes_reports
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def report(files: tuple[Path, ...], allow_missing: bool, reports: Reports, verbose: bool) -> int:
    """Merge JSON reports and render them in any format.

    Each FILE is one that --json wrote. The exit code is the one that a single run of all their cases would have had.
    """
    reports.claim(reading=files)
    names = [shown(path) for path in files]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise click.UsageError(f"{repeated} is given twice. Give each report once.")
    run = merge(dict(zip(names, map(read_report, files), strict=True)), allow_missing=allow_missing)
    code = reports.write(run)  # first, since a reader such as `head` may cut the printing short
    print_report(Screen(), run, verbose=verbose)
    return code
