"""Makes the files of a manifest again, for projects that commit only that, and holds them to its digests."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import UnmendableError
from goldenkit.core.structs import replace
from goldenkit.core.words import listed
from goldenkit.store.formats.manifest import Manifest
from goldenkit.store.names import MANIFEST
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.fingerprint import was_edited
from goldenkit.suite.goldens.freshness import identical, under_stored_rules
from goldenkit.suite.goldens.generate import describe, has_foreign_names, tells_the_same
from goldenkit.suite.goldens.limits import with_limits


class AbsentSnapshotError(UnmendableError):
    """Only a launch on `tensors` can give its file again."""

    def __init__(self, message: str, tensors: Tensors) -> None:
        super().__init__(message)
        self.tensors = tensors


class Remade(Struct, frozen=True):
    tensors: Tensors
    manifest: Manifest  # of what the suite gives now
    contents: dict[str, Array]
    notes: list[str]

    def unlike(self, stored: Manifest, files: Sequence[str]) -> list[str]:
        """Lists those of the files that it does not give as they were.

        Of a snapshot it can give only the form. Limits follow from the other files, but not to the last digit.
        """
        now = dict(self.manifest.files)
        snapshots = [file for name, file in stored.snapshots.items() if self.manifest.snapshots.get(name) == file]
        for file in now.keys() & stored.files.keys():
            if file in snapshots or now[file].role == "limits":
                now[file] = replace(now[file], digest=stored.files[file].digest)
        return [file for file in files if now.get(file) != stored.files[file]]

    def is_all_of(self, stored: Manifest) -> bool:
        return tells_the_same(stored, self.manifest)


def remake(case: Case, stored: Manifest, files: Sequence[str]) -> Remade:
    """Returns what the suite gives for the stored seed. It measures limits only if `files` include some."""
    notes: list[str] = []
    tensors = under_stored_rules(case.reference(case.draw_inputs(stored.seed, notes)), stored)
    if any(stored.files[file].role == "limits" for file in files):
        tensors = with_limits(case, tensors)
    return Remade(tensors, *describe(case, tensors, stored.seed, foreign_names=has_foreign_names(stored)), notes)


def why_unlike(case: Case, stored: Manifest, remade: Remade, files: Sequence[str]) -> str:
    """Says which files came out otherwise, and what has changed since the manifest was written."""
    causes = "; ".join(_causes(case, stored, remade)) or (
        "no library that it lists has changed, nor the code of inputs() or golden(). So data that they use has, or "
        "this machine rounds otherwise: compute the reference in float64"
    )
    return f"{listed(files)}, made again, {'is' if len(files) == 1 else 'are'} not as {MANIFEST} lists: {causes}"


def _causes(case: Case, stored: Manifest, remade: Remade) -> Iterator[str]:
    for library, before in stored.versions.items():
        if before != (now := remade.manifest.versions.get(library, before)):
            yield f"{library} was {before} and is now {now}"
    if was_edited(case, stored):
        yield "inputs(), golden(), code that they use or a rule was edited"
    if not identical(remade.tensors.inputs, case.draw_inputs(stored.seed)):
        yield 'inputs() gives other values each time: draw from its rng, or for PyTorch\'s set arrays = "torch"'
