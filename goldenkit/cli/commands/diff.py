"""`goldenkit diff`. It reads data only, and imports no suite."""

from pathlib import Path

import click

from goldenkit.cli.outputs import Reports, takes_reports
from goldenkit.cli.project import configured_readings
from goldenkit.diff.forms import compare
from goldenkit.diff.options import Options, Reading
from goldenkit.formats.manifest import VERDICT
from goldenkit.report.console import Screen
from goldenkit.report.terminal import print_report

_PATH = click.Path(readable=False, path_type=Path)


@click.command()
@click.argument("first", type=_PATH, metavar="GOLDEN|TREE|BASE")
@click.argument("second", type=_PATH, required=False, metavar="[OUTPUT|NEW]")
@click.option("--dtype", help="Of the files that do not say: float32, bf16, int8.")
@click.option("--shape", metavar="16x64", help="Of raw files; they are flat otherwise.")
@click.option("--rule", metavar="RULE", help="Replace every output's rule. Between two trees, bits fails any drift.")
@click.option("--tensor", metavar="NAME", help="Of a .npz or .safetensors file, only this tensor.")
@click.option("--allow-missing", is_flag=True, help="Skip a removed case or a missing output.")
@takes_reports
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def diff(
    first: Path,
    second: Path | None,
    dtype: str | None,
    shape: str | None,
    rule: str | None,
    tensor: str | None,
    allow_missing: bool,
    reports: Reports,
    verbose: bool,
) -> int:
    """Compare files, or the trees that runs leave.

    \b
    diff GOLDEN OUTPUT  two .bin, .npy, .npz or .safetensors files
    diff TREE           each folder's outputs against its goldens
    diff BASE NEW       what changed between two runs

    A tree is a folder or a zip file.
    """
    paths = [first] if second is None else [first, second]
    reports.claim(reading=[*paths, *(report for path in paths for report in _own_reports(path))])
    given = Reading.parse(dtype, shape, rule)
    options = Options(given, configured_readings(), tensor, allow_missing, draws_passes=reports.draws_passes)
    result = compare(paths, options)
    print_report(Screen(), result, verbose=verbose)
    return reports.write(result)


def _own_reports(tree: Path) -> list[Path]:
    """Those that `run --out` wrote there."""
    return [tree / "report.json", *tree.glob("report-*-of-*.json")] if any(tree.glob(f"*/{VERDICT}")) else []
