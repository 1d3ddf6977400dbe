"""What one case's folder holds: which file goes with which, and how each is to be read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from goldenkit.comparison.rules import RuleSpec
from goldenkit.diff.layout import Place
from goldenkit.diff.names import pair_names
from goldenkit.diff.options import Options, Reading
from goldenkit.diff.pair import Listed, Pair
from goldenkit.errors import StoreError
from goldenkit.results import CaseResult
from goldenkit.store.manifest import MANIFEST, VERDICT, Manifest, parse_manifest
from goldenkit.store.member import Member
from goldenkit.store.tensorfile import SUFFIXES
from goldenkit.store.tree import UNREADABLE, folded
from goldenkit.store.verdict import Verdict, parse_verdict


@dataclass(frozen=True)
class Slot:
    """One output. Its pair always has both files; one that is not there says so when it is read."""

    pair: Pair
    has_golden: bool
    has_output: bool
    recorded_digest: str | None = None  # of the output, as the run left it

    @property
    def digest(self) -> str | None:
        return self.pair.output.digest if self.has_output else self.recorded_digest


@dataclass(frozen=True)
class Contents:
    place: Place
    manifest: Manifest | None = None
    verdict: Verdict | None = None
    slots: dict[str, Slot] = field(default_factory=dict)  # by output name
    damage: tuple[StoreError, ...] = ()
    borrowed: str = ""  # what of another tree stands in for its golden

    @property
    def recorded(self) -> CaseResult | None:
        """The folder's own verdict is the newer one, after a rerun of one case."""
        return self.verdict.case if self.verdict else self.place.reported

    @property
    def dropped(self) -> bool:
        return self.verdict is not None and self.verdict.data == "dropped"


def read_folder(place: Place, options: Options) -> Contents:
    contents = Contents(place)
    try:
        if VERDICT in place.files:
            contents = replace(contents, verdict=parse_verdict(place.files[VERDICT]))
    except StoreError as error:
        contents = replace(contents, damage=(error,))
    try:
        if UNREADABLE in place.files:
            place.files[UNREADABLE].head(0)
        if MANIFEST not in place.files:
            return replace(contents, slots=dict(_by_names(contents, options)))
        manifest = parse_manifest(place.files[MANIFEST])
        return replace(contents, manifest=manifest, slots=dict(_by_manifest(contents, manifest, options)))
    except StoreError as error:
        return replace(contents, damage=(*contents.damage, error))


def _described_pair(place: Place, manifest: Manifest, name: str, rule: RuleSpec | None) -> Pair:
    entry = manifest.outputs[name]

    def listed(file: str) -> Listed:
        return Listed(_file(place, file), manifest.files[file])

    companions = entry.files | ({"start": manifest.inputs[entry.in_place]} if entry.in_place else {})
    return Pair(
        name,
        _file(place, entry.golden),
        _file(place, entry.output),
        Reading(rule=rule or entry.rule),
        manifest.files[entry.golden],
        entry.atol,
        {option: listed(file) for option, file in companions.items()},
        {name: listed(file) for name, file in manifest.inputs.items()},
    )


def _file(place: Place, name: str) -> Member:
    return place.files.get(folded(name)) or Member.refused(f"{place.label}/{name}", "is missing.")


def _by_manifest(contents: Contents, manifest: Manifest, options: Options) -> Iterator[tuple[str, Slot]]:
    place, verdict = contents.place, contents.verdict
    rule = options.given.rule or (verdict.run.rule if verdict else None)
    # A C++ harness that reads these files may write its output under a name of its own.
    others = {golden: output for golden, output in reversed(pair_names(place.files)) if golden and output}
    for name, entry in manifest.outputs.items():
        pair = _described_pair(place, manifest, name, rule)
        file = folded(entry.output) if folded(entry.output) in place.files else others.get(folded(entry.golden))
        if file:
            pair = replace(pair, output=place.files[file])
        digest = verdict.digests.get(entry.output) if verdict else None
        yield name, Slot(pair, folded(entry.golden) in place.files, file is not None, digest)


def _by_names(contents: Contents, options: Options) -> Iterator[tuple[str, Slot]]:
    place, pairs = contents.place, pair_names(contents.place.files)
    taken: set[str] = set()
    for golden, output in pairs:
        stem = PurePath(golden or output or "").stem
        name = "output" + stem.removeprefix("golden").removeprefix("_output").removeprefix("output")
        name = "output" if len(pairs) == 1 and stem == "output_z" else name
        while name in taken:
            name = f"{name} ({output or golden})"
        taken.add(name)
        reading = options.reading(place.path, *filter(None, (golden, output)))
        wanted = _file(place, golden or f"{name.replace('output', 'golden', 1)}{SUFFIXES[0]}")
        pair = Pair(name, wanted, _file(place, output or f"{name}{SUFFIXES[0]}"), reading)
        yield name, Slot(pair, golden is not None, output is not None)
