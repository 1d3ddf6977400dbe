"""What one case's folder holds: which file goes with which, and how each is to be read."""

from collections.abc import Iterator
from pathlib import PurePath

from msgspec import Struct, field

from goldenkit.core.errors import StoreError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, RuleSpec
from goldenkit.core.structs import replace
from goldenkit.store.formats.manifest import Manifest, parse_manifest
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.record import Record, parse_record
from goldenkit.store.formats.tensorfile import SUFFIXES
from goldenkit.store.formats.tree import UNREADABLE, folded
from goldenkit.store.names import MANIFEST, RECORD, NamePair, listed_names, pair_names
from goldenkit.tools.diff.layout import Place
from goldenkit.tools.diff.options import Options, Reading
from goldenkit.tools.diff.pair import Listed, Pair


class Slot(Struct, frozen=True):
    """One output. Its pair always has both files; one that is not there says so when it is read."""

    pair: Pair
    has_golden: bool
    has_output: bool
    recorded_digest: str | None = None  # of the output, as the run left it

    @property
    def digest(self) -> str | None:
        """Returns the output's digest, or None if it cannot be read."""
        return self.pair.output.digest_if_readable if self.has_output else self.recorded_digest

    @property
    def is_as_recorded(self) -> bool:
        return self.digest == self.recorded_digest

    @property
    def is_replaced(self) -> bool:
        return self.recorded_digest is not None and not self.is_as_recorded


class Contents(Struct, frozen=True):
    place: Place
    manifest: Manifest | None = None
    record: Record | None = None
    slots: dict[str, Slot] = field(default_factory=dict)  # by output name
    damage: tuple[StoreError, ...] = ()
    borrowed: str = ""  # what of another tree stands in for its golden

    @property
    def recorded(self) -> CaseResult | None:
        """Returns what the run found. The folder's record wins over the tree's report, as a rerun leaves it newer."""
        return self.record.case if self.record else self.place.reported

    @property
    def dropped(self) -> bool:
        return self.record is not None and self.record.data == "dropped"


def read_folder(place: Place, options: Options) -> Contents:
    contents = Contents(place)
    try:
        if RECORD in place.files:
            contents = replace(contents, record=parse_record(place.files[RECORD]))
    except StoreError as error:
        contents = replace(contents, damage=(error,))
    try:
        if UNREADABLE in place.files:
            place.files[UNREADABLE].head(0)
        if MANIFEST in place.files:
            contents = replace(contents, manifest=parse_manifest(place.files[MANIFEST]))
    except StoreError as error:
        return replace(contents, damage=(*contents.damage, error))
    pairs = pair_names(place.files)
    if contents.manifest:
        slots = dict(_by_manifest(contents, contents.manifest, pairs, options))
        # A manifest that was edited may no longer list them.
        listed = listed_names(contents.manifest)
        pairs = [pair for pair in pairs if all(name and name not in listed for name in pair)]
    else:
        slots = {}
    contents = replace(contents, slots=slots | dict(_by_names(contents, pairs, set(slots), options)))
    return replace(contents, record=None) if _is_superseded(contents) else contents


def _is_superseded(contents: Contents) -> bool:
    """Tells whether another harness has rewritten the outputs of a run whose only fault was their values."""
    record = contents.record
    if not record or record.data != "original" or {finding.kind for finding in record.case.findings} != {Kind.MISMATCH}:
        return False
    failed = {output.name for output in record.case.outputs if output.wrong}
    slots = [contents.slots.get(name) for name in failed]
    return bool(slots) and all(slot and slot.has_output and slot.is_replaced for slot in slots)


def _described_pair(place: Place, manifest: Manifest, name: str, rule: RuleSpec | None) -> Pair:
    entry = manifest.outputs[name]

    def listed(file: str) -> Listed:
        return Listed(file_in(place, file), manifest.files[file])

    companions = entry.files | ({"start": manifest.inputs[entry.in_place]} if entry.in_place else {})
    return Pair(
        name,
        file_in(place, entry.golden),
        file_in(place, entry.output),
        Reading(rule=rule or entry.rule),
        manifest.files[entry.golden],
        entry.atol,
        {option: listed(file) for option, file in companions.items()},
        {name: listed(file) for name, file in manifest.inputs.items()},
        axes=entry.axes,
    )


def file_in(place: Place, name: str) -> Member:
    return place.files.get(folded(name)) or Member.refused(f"{place.label}/{name}", "is missing.")


def _by_manifest(
    contents: Contents, manifest: Manifest, pairs: list[NamePair], options: Options
) -> Iterator[tuple[str, Slot]]:
    place, record, listed = contents.place, contents.record, listed_names(manifest)
    rule = options.given.rule or (record.run.rule if record else None)
    for name, entry in manifest.outputs.items():
        pair = _described_pair(place, manifest, name, rule)
        slot = Slot(pair, folded(entry.golden) in place.files, False, _recorded_digest(contents, entry.output))
        # A C++ harness that reads these files may write its output under a name of its own, beside an older one.
        others = [output for golden, output in pairs if golden == folded(entry.golden) and output not in listed]
        files = [file for file in (folded(entry.output), *others) if file and file in place.files]
        yield name, replace(slot, pair=replace(pair, output=place.files[files[0]]), has_output=True) if files else slot
        for file in files[1:]:
            second = replace(pair, name=f"{name} ({file})", output=place.files[file])
            yield second.name, Slot(second, slot.has_golden, True)


def _recorded_digest(contents: Contents, output: str | None) -> str | None:
    digests = contents.record.digests if contents.record else {}
    return next((digest for name, digest in digests.items() if output and folded(name) == folded(output)), None)


def _by_names(
    contents: Contents, pairs: list[NamePair], taken: set[str], options: Options
) -> Iterator[tuple[str, Slot]]:
    place = contents.place
    for golden, output in pairs:
        stem = PurePath(golden or output or "").stem
        name = "output" + stem.removeprefix("golden").removeprefix("_output").removeprefix("output")
        name = "output" if len(pairs) == 1 and stem == "output_z" else name
        while name in taken:
            name = f"{name} ({output or golden})"
        taken.add(name)
        reading = options.reading(place.path, *filter(None, (golden, output)))
        wanted = file_in(place, golden or f"{name.replace('output', 'golden', 1)}{SUFFIXES[0]}")
        pair = Pair(name, wanted, file_in(place, output or f"{name}{SUFFIXES[0]}"), reading)
        yield name, Slot(pair, golden is not None, output is not None, _recorded_digest(contents, output))
