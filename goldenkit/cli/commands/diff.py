"""`goldenkit diff`. It reads data only, and imports no suite."""

from pathlib import Path

import click

from goldenkit.cli.outputs import Outputs, takes_outputs
from goldenkit.cli.project import Project, configured_readings
from goldenkit.core.results import ExitCode
from goldenkit.store.formats.tree import is_tree
from goldenkit.store.names import RECORD, REPORT
from goldenkit.tools.diff.driver import describe_change
from goldenkit.tools.diff.forms import diff_paths, diff_revision
from goldenkit.tools.diff.options import Options, Reading
from goldenkit.tools.diff.streaming import Detail

_PATH = click.Path(readable=False, path_type=Path)


@click.command()
@click.argument("paths", type=_PATH, nargs=-1, metavar="[GOLDEN OUTPUT | TREE | BASE NEW]")
@click.option("--base", metavar="REV", help="Review the golden folder, or TREE, against this git revision.")
@click.option("--goldens", is_flag=True, help="Review two trees' goldens and rules alone, though they hold outputs.")
@click.option("--accept", is_flag=True, help="Pass goldens that moved and rules that got looser, and still name them.")
@click.option("--dtype", help="Of the files that do not say: float32, bf16, int8.")
@click.option("--shape", metavar="16x64", help="Of raw files; they are flat otherwise.")
@click.option("--rule", metavar="RULE", help="Replace every output's rule. Between two trees, bits fails any drift.")
@click.option("--tensor", metavar="NAME", help="Of a .npz or .safetensors file, only this tensor.")
@click.option("--allow-missing", is_flag=True, help="Skip a removed case or a missing output.")
@click.option("--git", is_flag=True, help="Be git's diff driver for .bin files.")
@takes_outputs
@click.option("-v", "--verbose", is_flag=True, help="Print a line for every case.")
def diff(
    paths: tuple[Path, ...],
    base: str | None,
    goldens: bool,
    accept: bool,
    dtype: str | None,
    shape: str | None,
    rule: str | None,
    tensor: str | None,
    allow_missing: bool,
    git: bool,
    outputs: Outputs,
) -> int:
    """Compare files, or the trees that runs leave.

    \b
    diff GOLDEN OUTPUT  two .bin, .npy, .npz or .safetensors files
    diff TREE           each folder's outputs against its goldens
    diff BASE NEW       what changed between two runs, or two golden folders
    diff --base REV     what changed in the golden folder since a commit

    A tree is a folder or a zip file.
    """
    if not git:
        outputs.claim(reading=[*paths, *(report for path in paths for report in _own_reports(path))])
    given = Reading.parse(dtype, shape, rule)
    detail = Detail(draws_passes=outputs.draws_passes, draws_failures=outputs.draws_failures)
    options = Options(
        given, configured_readings(), tensor, allow_missing, accepts=accept, goldens_only=goldens, detail=detail
    )
    if git:
        for text in describe_change(paths, options):
            outputs.screen.line(text)
        return ExitCode.PASSED  # git stops at any other
    if base is not None:
        if len(paths) > 1:
            raise click.UsageError("--base names the old tree, so give one path at most.")
        return outputs.present(diff_revision(base, paths[0] if paths else Project.locate(None, None).golden, options))
    if len(paths) not in (1, 2):
        raise click.UsageError("Give two files, one tree, two trees, or --base REV.")
    if (accept or goldens) and not (len(paths) == 2 and all(map(is_tree, paths))):
        raise click.UsageError(f"--{'accept' if accept else 'goldens'} needs two trees, or --base REV.")
    return outputs.present(diff_paths(paths, options))


def _own_reports(tree: Path) -> list[Path]:
    """Lists the reports that `run --out` wrote there."""
    return [path for path in tree.glob("*.json") if REPORT.fullmatch(path.name) and any(tree.glob(f"*/{RECORD}"))]
