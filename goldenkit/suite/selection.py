"""Chooses cases by id, case name, suite name, glob, tag and shard."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.words import did_you_mean, listed
from goldenkit.suite.case import Case
from goldenkit.suite.catalog import Catalog


class Selection(Struct, frozen=True):
    patterns: tuple[str, ...] = ()  # none means every case
    tags: tuple[str, ...] = ()
    skip_tags: tuple[str, ...] = ()

    def is_open_ended(self, catalog: Catalog) -> bool:
        """Tells whether a suite that failed to import might have held more of what was asked for."""
        names = {name for case in catalog.cases for name in (case.id, case.name, case.suite)}
        return not self.patterns or not names.issuperset(self.patterns)

    def apply(self, catalog: Catalog) -> list[Case]:
        ids = [case.id for case in catalog.cases]
        try:
            wanted = {match for pattern in self.patterns for match in matching(pattern, ids)}
            known_tags = {tag for case in catalog.cases for tag in case.tags}
            if unknown := next((tag for tag in self.tags if tag not in known_tags), None):
                raise GoldenkitError(f"no case has the tag {unknown!r}.{did_you_mean(unknown, known_tags)}")
        except GoldenkitError as error:
            reasons = [f"\nIt may be in a suite that did not load: {suite.findings[0]}" for suite in catalog.broken]
            raise GoldenkitError(str(error) + "".join(reasons)) from None
        return [
            case
            for case in catalog.cases
            if (not self.patterns or case.id in wanted)
            and (not self.tags or set(self.tags) & set(case.tags))
            and not set(self.skip_tags) & set(case.tags)
        ]


def matching(pattern: str, ids: Sequence[str]) -> list[str]:
    """A literal name wins over its reading as a glob, so `add[float16]` means itself."""
    if pattern in ids:
        return [pattern]
    parts = {case_id: case_id.partition(".")[::2] for case_id in ids}
    in_suite = [case_id for case_id, (suite, _) in parts.items() if suite == pattern]
    named = [case_id for case_id, (_, name) in parts.items() if name == pattern and case_id not in in_suite]
    if len(named) + bool(in_suite) > 1:
        meanings = [*named, *([f"the suite ('{pattern}.*')"] if in_suite else [])]
        raise GoldenkitError(f"{pattern!r} is ambiguous: it could be {listed(meanings, 'or')}. Give the full id.")
    found = in_suite or named
    found = found or [case_id for case_id in ids if any(fnmatchcase(n, pattern) for n in (case_id, *parts[case_id]))]
    if not found:
        names = ids if "." in pattern else [name for pair in parts.values() for name in pair]
        raise GoldenkitError(
            f"no case matches {pattern!r}.{did_you_mean(pattern, names)} `goldenkit list` shows them all."
        )
    return found


def patterns_for(cases: Sequence[Case]) -> list[str]:
    """Returns a short list of patterns that choose exactly those cases."""
    counts, patterns = Counter(case.suite for case in cases), []
    for case in cases:
        size = sum(len(suite.cases) for suite in case.module.suites if suite.name == case.suite)
        is_whole = counts[case.suite] == size > 1 and case.suite.isidentifier()
        patterns.append(f"{case.suite}.*" if is_whole else case.id)
    return list(dict.fromkeys(patterns))


def shard(cases: Sequence[Case], index: int, count: int) -> list[Case]:
    """`index` counts from 1."""
    chosen = set(sorted(case.id for case in cases)[index - 1 :: count])
    return [case for case in cases if case.id in chosen]
