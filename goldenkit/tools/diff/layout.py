"""Finds the cases in a tree, whatever folders it is wrapped in, and what `run` said about them."""

from collections import Counter, defaultdict
from contextlib import suppress
from unicodedata import normalize

from msgspec import Struct

from goldenkit.core.errors import StoreError
from goldenkit.core.results import CaseResult, RunResult, Status
from goldenkit.core.structs import replace
from goldenkit.store.formats.archive import Parts
from goldenkit.store.formats.manifest import parse_manifest
from goldenkit.store.formats.report import MOST_BYTES, parse_report
from goldenkit.store.formats.tree import ARCHIVES, UNREADABLE, Folder, Tree
from goldenkit.store.names import (
    MANIFEST,
    RECORD,
    REPORT,
    RUN_MARK,
    is_golden_or_output,
    is_input,
    listed_names,
    may_hold_results,
    pair_names,
)


class Place(Struct, frozen=True):
    """A case's folder. One with no files is known only from the tree's report."""

    label: str  # for messages
    path: Parts  # with the tree's own name first
    files: Folder
    reported: CaseResult | None = None

    @property
    def is_run_mark(self) -> bool:
        return self.path[-1].startswith(RUN_MARK) and self.files.keys() == {RECORD}

    @property
    def endings(self) -> list[str]:
        """Lists the ids that it could have, which are the endings of its path."""
        return ["/".join(self.path[start:]) for start in range(len(self.path))]


class Layout(Struct, frozen=True):
    name: str
    places: dict[str, Place]  # by case id
    runs: tuple[RunResult, ...]  # the tree's reports, without their cases
    passed_over: tuple[str, ...]  # files that may hold more cases or outputs

    @property
    def absent_shards(self) -> list[str]:
        """Names the shards that left no report, of each sharded run that has one here."""
        present: dict[tuple[str, int, str], set[int]] = defaultdict(set)
        for run in self.runs:
            if run.shard:
                present[run.backend, run.shard.count, run.shard.selection].add(run.shard.index)
        absent = {
            (count, index) for (_, count, _), indices in present.items() for index in set(range(1, count + 1)) - indices
        }
        return [f"shard {index} of {count}" for count, index in sorted(absent)]


def survey(tree: Tree, *, may_be_empty: bool = False) -> Layout:
    folders = {path: files for path, files in tree.folders.items() if _holds_case(path, files)}
    reported, runs = _reports(tree, folders)
    own_name = _own_name(tree)
    places = {
        case_id: Place("/".join((tree.name, *path)), (own_name, *path), folders.get(path, {}), reported.get(path))
        for path, case_id in _ids([*{**folders, **reported}], own_name).items()
    }
    if not (places or may_be_empty):
        names = (name for files in tree.folders.values() for name in files)
        inner = next((name for name in names if name.endswith(ARCHIVES)), None)
        advice = f"It holds the archive {inner}: unpack that." if inner else "Name a folder that has some."
        raise StoreError(f"{tree.name} holds no case: no case.json, golden*.bin or output*.bin. {advice}")
    passed_over = (
        files[name].name
        for path, files in tree.folders.items()
        for name in _unused(files, is_case=path in folders)
        if may_hold_results(name)
    )
    return Layout(tree.name, dict(sorted(places.items())), runs, tuple(sorted(passed_over)))


def _unused(files: Folder, *, is_case: bool) -> set[str]:
    """Returns the files that are no case's inputs, goldens or outputs."""
    unused = {name for name in files if not (is_input(name) or is_golden_or_output(name))}
    if not (is_case and MANIFEST in files):
        return unused
    try:
        listed = listed_names(parse_manifest(files[MANIFEST]))
    except StoreError:
        return set()  # that is the case's own error
    # Beside a manifest, `read_folder` also judges any other output of a listed golden, and whole pairs.
    paired = {name for pair in pair_names(files) if all(pair) for name in pair}
    return {name for name in files if name not in paired and not is_input(name)} - listed


def _own_name(tree: Tree) -> str:
    """Names the tree's top folder, which has lost its own name if it is one case that was uploaded alone."""
    with suppress(StoreError, KeyError):
        return parse_manifest(tree.folders[()][MANIFEST]).id
    return tree.stem


def _holds_case(path: Parts, files: Folder) -> bool:
    # Some harnesses keep a case's inputs in a folder beside its golden's and output's.
    inputs_count = not path or path[-1].lower() not in ("input", "inputs")
    return any(
        name in (MANIFEST, RECORD, UNREADABLE) or is_golden_or_output(name) or (inputs_count and is_input(name))
        for name in files
    )


def _reports(tree: Tree, folders: dict[Parts, Folder]) -> tuple[dict[Parts, CaseResult], tuple[RunResult, ...]]:
    """Reads the reports that stand beside their cases' folders. Elsewhere a report.json may be anyone's."""
    artifacts = {path[:-1] for path, files in folders.items() if RECORD in files}
    cases: dict[Parts, CaseResult] = {}
    runs = []
    for path, files in tree.folders.items():
        for name in filter(REPORT.fullmatch, files):
            try:
                run = parse_report(files[name].whole(MOST_BYTES), files[name].name)
            except StoreError as error:
                if path in artifacts:
                    cases[(*path, name)] = CaseResult.of_error(name, error)
                continue
            listed = {(*path, normalize("NFC", case.id)): case for case in run.cases}
            if run.command == "run" and (path in artifacts or not folders or not folders.keys().isdisjoint(listed)):
                runs.append(replace(run, cases=()))
                for place, case in listed.items():
                    if cases.setdefault(place, case).status is Status.PASS or case.status is Status.FAIL:
                        cases[place] = case
    return cases, tuple(runs)


def _ids(paths: list[Parts], own_name: str) -> dict[Parts, str]:
    """Gives each folder its name as an id, with as many of its parents as it takes to tell it from the others."""
    ids: dict[Parts, str] = {}
    taken: set[str] = set()
    length = 0
    while paths:
        length += 1
        names = ["/".join((own_name, *path)[-length:]) for path in paths]
        counts = Counter(names)
        for path, name in zip(paths, names, strict=True):
            if counts[name] == 1 or length > len(path):
                while name in taken:
                    name += "/"
                taken.add(name)
                ids[path] = name
        paths = [path for path in paths if path not in ids]
    return ids
