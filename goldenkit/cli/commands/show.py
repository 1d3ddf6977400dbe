"""`goldenkit show`. It reads data only, and imports no suite."""

import shlex
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from goldenkit.cli.choosing import FOLDER, golden_option
from goldenkit.cli.project import Project
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown
from goldenkit.core.kinds import Kind
from goldenkit.core.results import ExitCode, Status
from goldenkit.core.words import did_you_mean
from goldenkit.report.console import Screen
from goldenkit.report.tensors import print_side_by_side, print_statistics, print_values
from goldenkit.report.wording import needs_attention
from goldenkit.store.alone import open_alone
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.tensorfile import SUFFIXES, Tensor
from goldenkit.tools.diff.case import judge_safely
from goldenkit.tools.diff.options import Reading
from goldenkit.tools.diff.pair import Pair, operands_of
from goldenkit.tools.diff.stored import StoredCase, find_case_directory, read_stored
from goldenkit.tools.diff.streaming import Detail


@click.command()
@click.argument("target", metavar="CASE|FILE")
@click.option("--tensor", metavar="NAME", help="Only this tensor of a case (src0, golden), .npz or .safetensors.")
@click.option("--slice", "key", metavar="INDEX", help="The elements to print, as in NumPy: 3,48:64.")
@click.option("--dtype", help="Of a raw file that no case.json describes.")
@click.option("--shape", metavar="ROWS,COLUMNS", help="Of a raw file; it is flat otherwise.")
@click.option("--cases", type=FOLDER, hidden=True, expose_value=False)
@golden_option
@click.option("--out", type=FOLDER, metavar="DIR", help="Where `run --out` wrote the outputs.")
def show(
    target: str,
    tensor: str | None,
    key: str | None,
    dtype: str | None,
    shape: str | None,
    golden: Path | None,
    out: Path | None,
) -> int:
    """Print tensors' dtypes, shapes, statistics and values, with each output beside its golden."""
    view, path = _View(Screen(), None if key is None else _parse_slice(key)), Path(target)
    if path.is_file() or path.suffix.lower() in SUFFIXES:
        view.file(path, tensor, dtype, shape, out)
    elif dtype or shape:
        raise click.UsageError(f"--dtype and --shape describe a file, and {target} is none.")
    else:
        project = Project.locate(None, golden)
        directory = find_case_directory(target, project.golden, out)
        stored = read_stored(directory, out)
        if project.commits_only_manifests and directory.lacking(stored.manifest):
            command = shlex.join(project.command("run", stored.manifest.id))
            raise StoreError(f"{shown(directory.path)} lacks its data, which is not committed. To make it: {command}")
        view.case(stored, tensor)
    return ExitCode.PASSED


class _View(Struct, frozen=True):
    screen: Screen
    key: tuple[Any, ...] | None

    def file(self, path: Path, tensor: str | None, dtype: str | None, shape: str | None, out: Path | None) -> None:
        reading = Reading.parse(dtype, shape)
        with open_alone(path, reading.dtype, reading.shape, tensor, "Name one with --tensor.") as alone:
            try:
                stored = None if dtype or shape else read_stored(CaseDirectory(path.parent), out)
            except StoreError:
                stored = None
            if stored and path.name in stored.file_names:
                self.case(stored, path.name)
            else:
                print_statistics(self.screen, {shown(path): alone})
                self.screen.line()
                print_values(self.screen, alone, self.key)

    def case(self, stored: StoredCase, tensor: str | None) -> None:
        manifest, names, recorded = stored.manifest, stored.file_names, stored.contents.recorded
        chosen = None if tensor is None else stored.file_of(tensor)
        if tensor is not None and chosen is None:
            raise GoldenkitError(
                f"{manifest.id} has no {tensor!r}.{did_you_mean(tensor, names)} It has: {', '.join(names)}."
            )
        pairs = {
            name: entry for name, entry in manifest.outputs.items() if chosen in (None, entry.golden, entry.output)
        }
        related = [file for entry in pairs.values() for file in (entry.golden, entry.output)] or [str(chosen)]
        tensors = {file: stored.tensor(file) for file in names if not chosen or file in related}
        self.screen.line((manifest.id, "bold"), f"  seed {manifest.seed}")
        for finding in recorded.findings if recorded and needs_attention(recorded) else ():
            if finding.kind is not Kind.MISMATCH:  # that one is worked out below, from the values
                self.screen.line((f"The run failed, with {finding.kind}: ", "bold red"), finding.message)
        print_statistics(self.screen, tensors)
        if chosen and not pairs:
            self.screen.line()
            print_values(self.screen, tensors[chosen], self.key)
        for name, entry in pairs.items():
            self.screen.line()
            if entry.output in tensors:
                self._output(stored.contents.slots[name].pair, tensors[entry.output], tensors[entry.golden])
            else:
                self.screen.line((entry.golden, "bold"), f"  (there is no {entry.output}; a run writes it)")
                print_values(self.screen, tensors[entry.golden], self.key)

    def _output(self, pair: Pair, output: Tensor, golden: Tensor) -> None:
        (outcome,) = judge_safely(pair, Detail(), None)
        for line in (*(finding.message for finding in outcome.findings), *outcome.notes):
            self.screen.line(line)
        if outcome.status is Status.PASS:
            self.screen.line(f"{pair.name}: its values match under rule {pair.reading.rule}")
        if outcome.status is Status.ERROR:
            print_values(self.screen, output, self.key)
        else:
            print_side_by_side(self.screen, operands_of(pair, output, golden), self.key)


def _parse_slice(text: str) -> tuple[Any, ...]:
    def axis(part: str) -> Any:
        if part == "...":
            return Ellipsis
        return (
            slice(*(int(bound) if bound.strip() else None for bound in part.split(":"))) if ":" in part else int(part)
        )

    try:
        return tuple(axis(part.strip()) for part in text.strip("[]() ").split(","))
    except (ValueError, TypeError):
        raise click.BadParameter("give numbers and ranges, as in 3,48:64.", param_hint="--slice") from None
