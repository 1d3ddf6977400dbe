"""The forms of `goldenkit diff`: two files, one tree, two trees, and a tree with its past."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import chain
from pathlib import Path

from goldenkit.core.codec import byte_size
from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.files import shown
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.manifest import parse_manifest
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.record import parse_record
from goldenkit.store.formats.report import MOST_MAP_BYTES, map_bytes, with_maps_that_fit
from goldenkit.store.formats.revision import open_revision
from goldenkit.store.formats.tree import Folder, Tree, folded, is_tree, open_tree
from goldenkit.store.names import MANIFEST, RECORD, REPORT, is_output
from goldenkit.tools.diff.case import gathered, judge_case
from goldenkit.tools.diff.changes import account
from goldenkit.tools.diff.folder import Contents, Slot, read_folder
from goldenkit.tools.diff.layout import Layout, Place, survey
from goldenkit.tools.diff.options import Options
from goldenkit.tools.diff.pair import Outcome, Pair

_UNKNOWN = RunResult("", "", (), 0.0)


def diff_paths(paths: Sequence[Path], options: Options) -> RunResult:
    started, trees = time.monotonic(), [is_tree(path) for path in paths]
    if trees == [False, False]:
        result = _files(paths[0], paths[1], options)
    elif trees == [True]:
        with open_tree(paths[0]) as tree:
            result = _one_tree(survey(tree), options)
    elif trees == [True, True]:
        with open_tree(paths[0]) as base, open_tree(paths[1]) as new:
            has_run = any(map(_has_run, (base, new))) and not options.goldens_only
            result = _two_trees(survey(base), survey(new), options) if has_run else _goldens(base, new, options)
    elif trees == [False]:
        raise GoldenkitError(f"{shown(paths[0])} is one file. Give a second to compare it with, or a folder or zip.")
    else:
        file, folder = (shown(path) for path in (paths[::-1] if trees[0] else paths))
        raise GoldenkitError(f"{file} is a file, but {folder} is a tree. Give two files, or two trees.")
    result = _completed(result, map(shown, paths), options, started)
    forbids_drift = result.rule == "bits" and trees == [True, True] and not result.goldens_only
    return replace(result, rule=None) if forbids_drift else result


def diff_revision(revision: str, folder: Path, options: Options) -> RunResult:
    started = time.monotonic()
    if folder.is_file():
        raise GoldenkitError(f"{shown(folder)} is a file. With --base, give a folder of golden files.")
    with open_revision(revision, folder) as base:
        absent = nullcontext(Tree(shown(folder), folder.name, {}))
        with open_tree(folder) if folder.exists() else absent as new:
            result = _goldens(base, new, options)
    if not base.folders:
        note = f"{revision} has nothing in {shown(folder)}, so no golden could be held to an older one"
        result = replace(result, notes=(*result.notes, note))
    return _completed(result, (base.name, new.name), options, started)


def _completed(result: RunResult, compared: Iterable[str], options: Options, started: float) -> RunResult:
    rule = options.given.rule if isinstance(options.given.rule, str) else None
    result = replace(result, command="diff", compared=tuple(compared), rule=rule, accepted=options.accepts)
    return replace(result, seconds=time.monotonic() - started)


def _has_run(tree: Tree) -> bool:
    return any(_is_of_a_run(name) for files in tree.folders.values() for name in files)


def _is_of_a_run(name: str) -> bool:
    return name == RECORD or is_output(name) or bool(REPORT.fullmatch(name))


def _goldens(base: Tree, new: Tree, options: Options) -> RunResult:
    """Compares two trees as if no run had left anything in them. One of them may have no case."""
    layouts = [survey(_without_runs(tree), may_be_empty=True) for tree in (base, new)]
    if not any(layout.places for layout in layouts):
        raise StoreError(f"neither {base.name} nor {new.name} holds a golden. Name folders that have some.")
    result = _two_trees(layouts[0], layouts[1], replace(options, goldens_only=True))
    return replace(result, goldens_only=True)


def _without_runs(tree: Tree) -> Tree:
    def kept(files: Folder) -> Folder:
        listed = set()
        with suppress(KeyError, StoreError):  # an input may be named like an output
            listed = set(map(folded, parse_manifest(files[MANIFEST]).files))
        return {name: file for name, file in files.items() if name in listed or not _is_of_a_run(name)}

    return replace(tree, folders={path: kept(files) for path, files in tree.folders.items()})


def _files(golden: Path, output: Path, options: Options) -> RunResult:
    folder = golden.absolute().parent.parts[1:]
    pair = Pair("output", Member.at(golden), Member.at(output), options.reading(folder, golden.name))
    contents = _as_case(golden, pair, options) or Contents(Place("", (), {}), slots={"": Slot(pair, True, True)})
    # A failure that the values do not show stays with the output that the run wrote, on whichever side that is given.
    for path, file in ((golden, pair.golden), (output, pair.output)):
        record = CaseDirectory(path.resolve().parent).record()
        if record and record.case.status is not Status.PASS and record.covers(path.resolve().name, file):
            slots = {name: replace(slot, recorded_digest=pair.output.digest) for name, slot in contents.slots.items()}
            contents = replace(contents, record=record, slots=slots)
    case = judge_case(shown(output), contents, options, options.detail)
    return replace(_UNKNOWN, cases=(case,))


def _as_case(golden: Path, given: Pair, options: Options) -> Contents | None:
    """Reads the two files as a case.json beside the golden describes them, unless the user describes them."""
    if (
        options.given.dtype is not None
        or options.given.shape is not None
        or not CaseDirectory(golden.parent).has_manifest
    ):
        return None
    files = {name: file for name, file in CaseDirectory(golden.parent).members().items() if name != RECORD}
    contents = read_folder(Place(shown(golden.parent), (), files), options)
    if contents.damage:
        raise StoreError(f"{contents.damage[0]} Give --dtype to compare the files without it.")
    for name, slot in contents.slots.items():
        pair, entry = replace(slot.pair, output=given.output), slot.pair.entry
        if entry and folded(Path(slot.pair.output.name).name) == folded(golden.name):
            # An earlier output as the golden: of the same form, and with no digest to hold it to.
            form = replace(pair.reading, dtype=entry.dtype, shape=entry.shape)
            pair = replace(
                pair, golden=given.golden, reading=form, entry=None, raw_size=byte_size(entry.dtype, entry.shape)
            )
        elif not entry or folded(Path(pair.golden.name).name) != folded(golden.name):
            continue
        return replace(contents, slots={name: Slot(pair, True, True)})
    return None


def _one_tree(layout: Layout, options: Options) -> RunResult:
    cases = (
        judge_case(name, read_folder(place, options), options, options.detail) for name, place in layout.places.items()
    )
    absent = Outcome.missing(f"{layout.name} holds only part of a sharded run. Add the rest, or give --allow-missing.")
    shards = (gathered(shard, [absent], options) for shard in layout.absent_shards)
    return replace(_origin(layout), cases=_collected(chain(cases, shards)), notes=tuple(_passed_over(layout)))


def _passed_over(layout: Layout) -> Iterator[str]:
    if names := layout.passed_over:
        files = names[0] + (f" and {counted(len(names) - 1, 'other file')}" if len(names) > 1 else "")
        yield f"not compared: {files}. Unpack archives, and name tensors golden*.bin and output*.bin"


def _two_trees(base: Layout, new: Layout, options: Options) -> RunResult:
    notes = [*_differences(_origin(base), _origin(new)), *_passed_over(base), *_passed_over(new)]
    if absent := new.absent_shards:
        notes.append(f"{new.name} holds only part of a sharded run: {counted(len(absent), 'shard')} left no report")
    if options.given.rule == "bits" and not options.goldens_only:
        # Against its golden, a kernel that rounds would fail `bits` in both trees, and hide what changed.
        options = replace(options, given=replace(options.given, rule=None), forbids_drift=True)
        notes.append("under --rule bits, any difference between the two trees' outputs fails")
    now = _present(new)
    old = _named_alike({name: place for name, place in _present(base).items() if not place.is_run_mark}, now)

    def contents(places: dict[str, Place], name: str) -> Contents | None:
        return read_folder(places[name], options) if name in places else None

    names = sorted(old.keys() | new.places.keys())
    cases = (account(name, contents(old, name), contents(now, name), options, new.name) for name in names)
    return replace(_origin(new), cases=_collected(cases), notes=tuple(notes))


def _named_alike(old: dict[str, Place], now: dict[str, Place]) -> dict[str, Place]:
    """Gives the first tree's cases the second's ids. An id grows when another folder of its name turns up."""
    if len(old) == len(now) == 1 and any(len(place.path) == 1 for place in (*old.values(), *now.values())):
        return dict(zip(now, old.values(), strict=True))  # a folder that was named outright needs no matching name
    renamed: dict[str, Place] = {}
    for name, place in old.items():
        # The same folder, if each tree's id for it ends its path in the other.
        others = (other for other in place.endings if other in now and name in now[other].endings)
        renamed[next((other for other in others if other not in old and other not in renamed), name)] = place
    return renamed


def _collected(cases: Iterable[CaseResult]) -> tuple[CaseResult, ...]:
    """Lets go of the heat maps that no report would have room for, as it goes."""
    kept: list[CaseResult] = []
    added = 0
    for case in cases:
        kept.append(case)
        added += map_bytes(case)
        if added > MOST_MAP_BYTES:
            kept, added = list(with_maps_that_fit(tuple(kept))), 0
    return tuple(kept)


def _present(layout: Layout) -> dict[str, Place]:
    """Leaves out the passes that have lost their folders. A broken suite never had one, and stays."""
    return {
        name: place
        for name, place in layout.places.items()
        if place.files or (place.reported and place.reported.status is not Status.PASS)
    }


def _origin(layout: Layout) -> RunResult:
    """Returns the device and versions that a tree came from."""
    run = next(iter(layout.runs), None)
    file = next((place.files[RECORD] for place in layout.places.values() if RECORD in place.files), None)
    with suppress(StoreError):
        run = run or (parse_record(file).run if file else None)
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
