"""Joins the reports of shards into one, and refuses a set that is not one whole run."""

from collections.abc import Callable, Iterator, Mapping

from goldenkit.core.coverage import FileCoverage, merged
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, RunResult, Shard, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import listed

_MOST_NAMED = 8
_MUST_AGREE: dict[str, Callable[[RunResult], object]] = {
    "command": lambda run: run.command,
    "backend": lambda run: run.backend,
    "--rule": lambda run: run.rule or "none",
    "--sanitize": lambda run: "on" if run.sanitized else "off",
    "number of shards": lambda run: run.shard.count if run.shard else "none",
}


def merge(runs: Mapping[str, RunResult], *, allow_missing: bool = False) -> RunResult:
    """`runs` are by file name. With `allow_missing`, an absent shard becomes a case that was not judged."""
    _require_agreement(runs)
    ordered = dict(sorted(runs.items(), key=lambda item: item[1].shard.index if item[1].shard else 0))
    shards = {name: run.shard for name, run in ordered.items() if run.shard}
    absent = _absent_shards(shards)
    count = max((shard.count for shard in shards.values()), default=0)
    if absent and not allow_missing:
        raise GoldenkitError(
            f"{_missing_text(absent, count)}. Give the report of every shard, or --allow-missing to see the rest."
        )
    cases = _joined_cases(ordered)
    if shards and not absent:
        _require_every_case(shards, cases)
    parts = list(ordered.values())
    return replace(
        parts[0],
        cases=(*cases, *(_stand_in(index, count) for index in absent)),
        seconds=sum(run.seconds for run in parts),
        device=", ".join(dict.fromkeys(run.device for run in parts if run.device)),
        compared=tuple(dict.fromkeys(path for run in parts for path in run.compared)),
        notes=tuple(dict.fromkeys([*(note for run in parts for note in run.notes), *_version_notes(parts)])),
        versions={name: version for run in reversed(parts) for name, version in run.versions.items()},
        shard=None,
        goldens_only=all(run.goldens_only for run in parts),
        accepted=all(run.accepted for run in parts),
        coverage=_joined_coverage(ordered),
    )


def _require_agreement(runs: Mapping[str, RunResult]) -> None:
    (first_name, first), *others = runs.items()
    for name, run in others:
        for what, of in _MUST_AGREE.items():
            if of(run) != of(first):
                raise GoldenkitError(
                    f"{first_name} and {name} differ in their {what}: {of(first)} and {of(run)}. "
                    "Merge only the reports of one run."
                )
        if run.shard and first.shard and run.shard.selection != first.shard.selection:
            raise GoldenkitError(
                f"{first_name} and {name} are shards of different sets of cases. "
                "Run every shard from one commit, with the same cases and tags."
            )


def _absent_shards(shards: Mapping[str, Shard]) -> list[int]:
    names: dict[int, str] = {}
    for name, shard in shards.items():
        if names.setdefault(shard.index, name) != name:
            raise GoldenkitError(
                f"{names[shard.index]} and {name} are both shard {shard.index} of {shard.count}. Give one of them."
            )
    count = max((shard.count for shard in shards.values()), default=0)
    return [index for index in range(1, count + 1) if index not in names]


def _missing_text(absent: list[int], count: int) -> str:
    if len(absent) == 1:
        return f"shard {absent[0]} of {count} is missing"
    more = [f"{len(absent) - _MOST_NAMED} more"] if len(absent) > _MOST_NAMED else []
    return f"shards {listed([*map(str, absent[:_MOST_NAMED]), *more])} of {count} are missing"


def _joined_cases(runs: Mapping[str, RunResult]) -> list[CaseResult]:
    cases: dict[str, tuple[str, CaseResult]] = {}
    for name, run in runs.items():
        for case in run.cases:
            other_name, other = cases.setdefault(case.id, (name, case))
            # Every shard reports a suite that did not load.
            if other_name != name and not (case.is_broken_suite and other.is_broken_suite):
                raise GoldenkitError(
                    f"{other_name} and {name} both hold {case.id!r}. Merge only the reports of one run."
                )
    return [case for _, case in cases.values()]


def _joined_coverage(runs: Mapping[str, RunResult]) -> tuple[FileCoverage, ...]:
    texts: dict[str, tuple[str, str]] = {}
    for name, file in ((name, file) for name, run in runs.items() for file in run.coverage):
        if (first := texts.setdefault(file.path, (name, file.text)))[1] != file.text:
            raise GoldenkitError(f"{first[0]} and {name} cover different versions of {file.path}. Run from one commit.")
    return merged(file for run in runs.values() for file in run.coverage)


def _require_every_case(shards: Mapping[str, Shard], cases: list[CaseResult]) -> None:
    shard = next(iter(shards.values()))
    if Shard.of(shard.index, shard.count, (case.id for case in cases if not case.is_broken_suite)) != shard:
        raise GoldenkitError(
            f"the cases in {listed(shards)} are not those that were shared out: a report was edited. "
            "Run the shards again."
        )


def _stand_in(index: int, count: int) -> CaseResult:
    finding = Finding(Kind.MISSING, "its report was not given, so its cases were not judged")
    return CaseResult(f"shard {index} of {count}", Status.ERROR, (finding,))


def _version_notes(runs: list[RunResult]) -> Iterator[str]:
    seen: dict[str, dict[str, None]] = {}
    for run in runs:
        for name, version in {"goldenkit": run.goldenkit, **run.versions}.items():
            seen.setdefault(name, {})[version] = None
    for name, versions in seen.items():
        if len(versions) > 1:
            yield f"the merged reports were made with different versions of {name}: {listed(versions)}"
