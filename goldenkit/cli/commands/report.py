"""`goldenkit report`."""

from pathlib import Path

import click

from goldenkit.cli.outputs import Outputs, takes_outputs_and_coverage
from goldenkit.core.files import shown
from goldenkit.report.merge import merge
from goldenkit.store.formats.report import holds_report, read_report


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False, path_type=Path))
@click.option("--allow-missing", is_flag=True, help="Count a missing shard as not judged, and show the rest.")
@takes_outputs_and_coverage
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def report(files: tuple[Path, ...], allow_missing: bool, outputs: Outputs) -> int:
    """Merge JSON reports and render them in any format.

    Each FILE is one that --json wrote. The exit code is the one that a single run of all their cases would have had.
    """
    if (merged := outputs.paths.get("json")) and holds_report(merged) and read_report(merged).shard:
        raise click.UsageError(f"--json would replace {shown(merged)}, a shard's report. Choose another name.")
    outputs.claim(reading=files)
    names = [shown(path) for path in files]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise click.UsageError(f"{repeated} is given twice. Give each report once.")
    run = merge(dict(zip(names, map(read_report, files), strict=True)), allow_missing=allow_missing)
    if "coverage" in outputs.paths and not run.coverage:
        raise click.UsageError("--coverage: these reports hold none. Give `run` --coverage too.")
    return outputs.present(run)
