"""`gk.Suite`, and the names that it allows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from goldenkit.backends import BACKENDS, PTX, is_requirement
from goldenkit.core.errors import SuiteError
from goldenkit.core.names import check_name
from goldenkit.core.words import did_you_mean

_DEVICE_NAMES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)")
_LONGEST_ID = 200
_collecting: list[list["Suite"]] = []


class Suite:
    """A named set of cases. Each case is an operation: an object with `inputs`, `launch`, and `golden` or `check`.

    `weak` acknowledges what `audit` finds. It maps a case's name or a glob, optionally followed by a colon and an
    output's name, to the reason why that case stays as it is.
    """

    def __init__(self, name: str, cases: Mapping[str, Any], *, weak: Mapping[str, str] | None = None) -> None:
        check_suite_name(name)
        if not isinstance(cases, Mapping) or not cases:
            raise SuiteError(f"suite {name} needs a dict of case names to operations, with at least one case.")
        seen: dict[str, str] = {}
        for case, operation in cases.items():
            check_name("case name", case)
            if len(f"{name}.{case}".encode()) > _LONGEST_ID:
                raise SuiteError(f"case name {case!r} is too long for a folder. Keep ids within {_LONGEST_ID} bytes.")
            if (twin := seen.setdefault(case.casefold(), case)) != case:
                raise SuiteError(f"cases {twin!r} and {case!r} would share a folder on macOS and Windows. Rename one.")
            _check_operation(f"{name}.{case}", operation)
        self.name = name
        self.cases = dict(cases)
        self.weak = {} if weak is None else weak
        self._check_acknowledgements()
        for made in _collecting:
            made.append(self)

    def acknowledged(self, case: str) -> dict[str, str]:
        """Returns the reasons for keeping a weak case, by output. The one under "" is for the whole case."""
        keys = ((*key.partition(":"), reason) for key, reason in self.weak.items())
        return {output: reason for pattern, _, output, reason in keys if self._means(pattern, case)}

    def _means(self, pattern: str, case: str) -> bool:
        return case == pattern if pattern in self.cases else fnmatchcase(case, pattern)

    def _check_acknowledgements(self) -> None:
        if not isinstance(self.weak, Mapping) or not all(
            isinstance(text, str) and text.strip() for pair in self.weak.items() for text in pair
        ):
            raise SuiteError(
                f"suite {self.name}: weak= takes a reason for each case, as in {{'tiny': 'why it stays'}}."
            )
        for pattern in (key.partition(":")[0] for key in self.weak):
            if not any(self._means(pattern, case) for case in self.cases):
                raise SuiteError(
                    f"suite {self.name}: weak= names {pattern!r}, which is no case.{did_you_mean(pattern, self.cases)}"
                )


@contextmanager
def suites_made() -> Iterator[list[Suite]]:
    """Yields a list that gathers each suite made within the block, whether or not a name keeps it."""
    _collecting.append([])
    try:
        yield _collecting[-1]
    finally:
        _collecting.pop()


def check_suite_name(name: str) -> None:
    check_name("suite name", name)
    if "." in name or name.startswith("-") or _DEVICE_NAMES.fullmatch(name):
        raise SuiteError(f"suite name {name!r} cannot begin a case id and a folder name. Use one like 'Gather'.")


def _has_only_a_check(operation: object) -> bool:
    """A misspelt golden() must not leave the verdict to check() alone."""
    if not hasattr(operation, "check") or getattr(operation, "golden", None) is not None:
        return False
    methods = [name for name in dir(operation) if callable(getattr(type(operation), name, None))]
    return not did_you_mean("golden", methods)


def _check_operation(case_id: str, operation: object) -> None:
    if isinstance(operation, type):
        raise SuiteError(f"{case_id} is the class {operation.__name__}. Give an instance: {operation.__name__}(...).")
    for method in ("inputs", "launch") if _has_only_a_check(operation) else ("inputs", "golden", "launch"):
        if not callable(getattr(operation, method, None)):
            raise SuiteError(f"{case_id}: {type(operation).__name__} has no {method}() method. Add one.")
    arrays = getattr(operation, "arrays", None)
    near_miss = isinstance(arrays, str) and arrays != "torch" and "torch" in arrays.lower()
    if near_miss or getattr(arrays, "__name__", None) == "torch":
        raise SuiteError(f'{case_id}: for tensors, write exactly arrays = "torch".')
    requires = getattr(operation, "requires", None)
    if requires is not None and not is_requirement(str(requires)):
        backends = ", ".join(map(repr, (*BACKENDS, PTX)))
        raise SuiteError(f"{case_id}: requires must be {backends} or an architecture like 'sm_90', not {requires!r}.")
    if not isinstance(getattr(operation, "aliases", {}), Mapping):
        raise SuiteError(f"{case_id}: aliases must be a dict such as {{'src0': 'x1_gm.bin'}}.")
