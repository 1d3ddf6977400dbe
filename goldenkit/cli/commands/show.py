"""`goldenkit show`. It reads data only, and imports no suite."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from goldenkit.casedir.captured import read_alone
from goldenkit.casedir.stored import StoredCase, find_case_directory, read_stored
from goldenkit.cli.choosing import FOLDER, golden_option
from goldenkit.cli.project import Project
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown
from goldenkit.core.results import ExitCode
from goldenkit.core.words import did_you_mean
from goldenkit.diff.options import Reading
from goldenkit.explain.diagnosis import diagnose
from goldenkit.formats.tensorfile import SUFFIXES
from goldenkit.report.console import Screen
from goldenkit.report.tensors import print_side_by_side, print_statistics, print_values
from goldenkit.rules.assess import assess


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
        directory = find_case_directory(target, Project.locate(None, golden).golden, out)
        view.case(read_stored(directory, out), tensor)
    return ExitCode.PASSED


@dataclass(frozen=True)
class _View:
    screen: Screen
    key: tuple[Any, ...] | None

    def file(self, path: Path, tensor: str | None, dtype: str | None, shape: str | None, out: Path | None) -> None:
        reading = Reading.parse(dtype, shape)
        array = read_alone(path, reading.dtype, reading.shape, tensor, "Name one with --tensor.")
        try:
            stored = None if dtype or shape else read_stored(path.parent, out)
        except StoreError:
            stored = None
        if stored and path.name in stored.arrays:
            self.case(stored, path.name)
        else:
            print_statistics(self.screen, {shown(path): array})
            self.screen.line()
            print_values(self.screen, array, self.key)

    def case(self, stored: StoredCase, tensor: str | None) -> None:
        manifest, arrays = stored.manifest, stored.arrays
        chosen = None if tensor is None else stored.file_of(tensor)
        if tensor is not None and chosen is None:
            raise GoldenkitError(
                f"{manifest.id} has no {tensor!r}.{did_you_mean(tensor, arrays)} It has: {', '.join(arrays)}."
            )
        pairs = {
            name: entry for name, entry in manifest.outputs.items() if chosen in (None, entry.golden, entry.output)
        }
        related = [file for entry in pairs.values() for file in (entry.golden, entry.output)] or [str(chosen)]
        self.screen.line((manifest.id, "bold"), f"  seed {manifest.seed}")
        for finding in stored.failure:
            if finding.kind != "mismatch":  # that one is worked out below, from the values
                self.screen.line((f"The run failed, with {finding.kind}: ", "bold red"), finding.message)
        print_statistics(self.screen, {file: array for file, array in arrays.items() if not chosen or file in related})
        if chosen and not pairs:
            self.screen.line()
            print_values(self.screen, arrays[chosen], self.key)
        for name, entry in pairs.items():
            self.screen.line()
            expect = stored.tensors.outputs[name]
            if entry.output not in arrays:
                self.screen.line((entry.golden, "bold"), f"  (there is no {entry.output}; a run writes it)")
                print_values(self.screen, expect.array, self.key)
                continue
            assessment = assess(arrays[entry.output], expect)
            for finding in diagnose(name, assessment):
                self.screen.line(finding.message)
            if assessment.ok:
                self.screen.line(f"{name}: its values match under rule {expect.rule}")
            print_side_by_side(self.screen, arrays[entry.output], expect.array, assessment, self.key)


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
