"""The three forms of `goldenkit diff`: two files, one tree, two trees."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from goldenkit.comparison.streaming import Detail
from goldenkit.diff.case import gathered, judge_case, judge_safely
from goldenkit.diff.changes import account
from goldenkit.diff.folder import Contents, read_folder
from goldenkit.diff.layout import Layout, Place, survey
from goldenkit.diff.options import Options
from goldenkit.diff.pair import Pair
from goldenkit.errors import GoldenkitError, StoreError
from goldenkit.files import shown
from goldenkit.report_format import MOST_MAP_BYTES, with_maps_that_fit
from goldenkit.results import CaseResult, RunResult, Status
from goldenkit.store.manifest import MANIFEST, VERDICT
from goldenkit.store.member import Member
from goldenkit.store.tree import folded, folder_beside, is_tree, open_tree
from goldenkit.store.verdict import parse_verdict

_UNKNOWN = RunResult("", "", (), 0.0)


def compare(paths: Sequence[Path], options: Options) -> RunResult:
    started, trees = time.monotonic(), [is_tree(path) for path in paths]
    if trees == [False, False]:
        result = _files(paths[0], paths[1], options)
    elif trees == [True]:
        with open_tree(paths[0]) as tree:
            result = _one_tree(survey(tree), options)
    elif trees == [True, True]:
        with open_tree(paths[0]) as base, open_tree(paths[1]) as new:
            result = _two_trees(survey(base), survey(new), options)
    elif trees == [False]:
        raise GoldenkitError(f"{shown(paths[0])} is one file. Give a second to compare it with, or a folder or zip.")
    else:
        file, folder = (shown(path) for path in (paths[::-1] if trees[0] else paths))
        raise GoldenkitError(f"{file} is a file, but {folder} is a tree. Give two files, or two trees.")
    rule = options.given.rule if isinstance(options.given.rule, str) else None
    return replace(
        result,
        command="diff",
        compared=tuple(map(shown, paths)),
        seconds=time.monotonic() - started,
        rule=None if rule == "bits" and trees == [True, True] else rule,
    )


def _files(golden: Path, output: Path, options: Options) -> RunResult:
    detail = Detail(draws_passes=options.draws_passes)
    if contents := _as_case(golden, output, options):
        return replace(_UNKNOWN, cases=(judge_case(shown(output), contents, options, detail),))
    reading = options.reading(golden.absolute().parent.parts[1:], golden.name)
    pair = Pair("output", Member.at(golden), Member.at(output), reading)
    return replace(_UNKNOWN, cases=(gathered(shown(output), judge_safely(pair, detail, options.tensor), options),))


def _as_case(golden: Path, output: Path, options: Options) -> Contents | None:
    """A case.json beside the golden describes the two files, unless the user does."""
    if options.given.dtype is not None or options.given.shape is not None or not (golden.parent / MANIFEST).exists():
        return None
    place, given = Place(shown(golden.parent), (), folder_beside(golden)), Member.at(output)
    contents = read_folder(replace(place, files={k: v for k, v in place.files.items() if k != VERDICT}), options)
    if contents.damage:
        raise StoreError(f"{contents.damage[0]} Give --dtype to compare the files without it.")
    for name, slot in contents.slots.items():
        if folded(Path(slot.pair.golden.name).name) == folded(golden.name):
            slot = replace(slot, pair=replace(slot.pair, output=given), has_output=True)
            contents = replace(contents, slots={name: slot})
            # A failure that the values do not show stays with the output that the run wrote.
            with suppress(StoreError):
                verdict = parse_verdict(Member.at(output.parent / VERDICT))
                if verdict.case.status is not Status.PASS and verdict.digests.get(output.name) == given.digest:
                    return replace(contents, verdict=verdict, slots={name: replace(slot, recorded_digest=given.digest)})
            return contents
        if folded(Path(slot.pair.output.name).name) == folded(golden.name) and slot.pair.entry:
            # An earlier output as the golden: of the same form, and with no digest to hold it to.
            form = replace(slot.pair.reading, dtype=slot.pair.entry.dtype, shape=slot.pair.entry.shape)
            pair = replace(slot.pair, golden=Member.at(golden), output=given, reading=form, entry=None)
            return replace(contents, slots={name: replace(slot, pair=pair, has_golden=True, has_output=True)})
    return None


def _one_tree(layout: Layout, options: Options) -> RunResult:
    detail = Detail(draws_passes=options.draws_passes)
    cases = (judge_case(name, read_folder(place, options), options, detail) for name, place in layout.places.items())
    return replace(_origin(layout), cases=_collected(cases))


def _two_trees(base: Layout, new: Layout, options: Options) -> RunResult:
    notes = list(_differences(_origin(base), _origin(new)))
    if options.given.rule == "bits":
        # Against its golden, a kernel that rounds would fail `bits` in both trees, and hide what changed.
        options = replace(options, given=replace(options.given, rule=None), forbids_drift=True)
        notes.append("under --rule bits, any difference between the two trees' outputs fails")
    old, now = _present(base), _present(new)
    if len(old) == len(now) == 1 and any(len(place.path) == 1 for place in (*old.values(), *now.values())):
        old = dict(zip(now, old.values(), strict=True))  # a folder that was named outright needs no matching name

    def contents(places: dict[str, Place], name: str) -> Contents | None:
        return read_folder(places[name], options) if name in places else None

    names = sorted(old.keys() | new.places.keys())
    cases = (account(name, contents(old, name), contents(now, name), options, new.name) for name in names)
    return replace(_origin(new), cases=_collected(cases), notes=tuple(notes))


def _collected(cases: Iterable[CaseResult]) -> tuple[CaseResult, ...]:
    """Lets go of the heat maps that no report would have room for, as it goes."""
    kept: list[CaseResult] = []
    added = 0
    for case in cases:
        kept.append(case)
        planes = (plane for output in case.outputs for picture in output.pictures for plane in picture.planes)
        added += sum(len(row) for plane in planes for row in plane.rows)
        if added > MOST_MAP_BYTES:
            kept, added = list(with_maps_that_fit(tuple(kept))), 0
    return tuple(kept)


def _present(layout: Layout) -> dict[str, Place]:
    """A pass that only the report knows of has lost its folder. A broken suite never had one."""
    return {
        name: place
        for name, place in layout.places.items()
        if place.files or (place.reported and place.reported.status is not Status.PASS)
    }


def _origin(layout: Layout) -> RunResult:
    """The device and versions that a tree came from."""
    run = next(iter(layout.runs), None)
    file = next((place.files[VERDICT] for place in layout.places.values() if VERDICT in place.files), None)
    with suppress(StoreError):
        run = run or (parse_verdict(file).run if file else None)
    if not run:
        return _UNKNOWN
    return replace(
        _UNKNOWN, backend=run.backend, device=run.device, versions={"goldenkit": run.goldenkit} | run.versions
    )


def _differences(base: RunResult, new: RunResult) -> Iterator[str]:
    old, now = ({"the backend": run.backend, "the device": run.device} | run.versions for run in (base, new))
    for name, value in now.items():
        if value and old.get(name) and old[name] != value:
            yield f"{name} changed from {old[name]} to {value}"
