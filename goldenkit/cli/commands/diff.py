"""`goldenkit diff`. It reads data only, and imports no suite."""

from pathlib import Path

import click

from goldenkit.cli.outputs import Outputs, takes_outputs
from goldenkit.cli.project import configured_readings
from goldenkit.store.names import RECORD, REPORT
from goldenkit.tools.diff.forms import diff_paths
from goldenkit.tools.diff.options import Options, Reading
from goldenkit.tools.diff.streaming import Detail

_PATH = click.Path(readable=False, path_type=Path)


@click.command()
@click.argument("first", type=_PATH, metavar="GOLDEN|TREE|BASE")
@click.argument("second", type=_PATH, required=False, metavar="[OUTPUT|NEW]")
@click.option("--dtype", help="Of the files that do not say: float32, bf16, int8.")
@click.option("--shape", metavar="16x64", help="Of raw files; they are flat otherwise.")
@click.option("--rule", metavar="RULE", help="Replace every output's rule. Between two trees, bits fails any drift.")
@click.option("--tensor", metavar="NAME", help="Of a .npz or .safetensors file, only this tensor.")
@click.option("--allow-missing", is_flag=True, help="Skip a removed case or a missing output.")
@takes_outputs
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def diff(
    first: Path,
    second: Path | None,
    dtype: str | None,
    shape: str | None,
    rule: str | None,
    tensor: str | None,
    allow_missing: bool,
    outputs: Outputs,
) -> int:
    """Compare files, or the trees that runs leave.

    \b
    diff GOLDEN OUTPUT  two .bin, .npy, .npz or .safetensors files
    diff TREE           each folder's outputs against its goldens
    diff BASE NEW       what changed between two runs

    A tree is a folder or a zip file.
    """
    paths = [first] if second is None else [first, second]
    outputs.claim(reading=[*paths, *(report for path in paths for report in _own_reports(path))])
    given = Reading.parse(dtype, shape, rule)
    detail = Detail(draws_passes=outputs.draws_passes, draws_failures=outputs.draws_failures)
    options = Options(given, configured_readings(), tensor, allow_missing, detail=detail)
    return outputs.present(diff_paths(paths, options))


def _own_reports(tree: Path) -> list[Path]:
    """Lists the reports that `run --out` wrote there."""
    return [path for path in tree.glob("*.json") if REPORT.fullmatch(path.name) and any(tree.glob(f"*/{RECORD}"))]
