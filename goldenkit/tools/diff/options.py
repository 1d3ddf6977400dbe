"""What the user says about files that do not describe themselves."""

import re
from fnmatch import fnmatchcase

from msgspec import Struct, field
from msgspec.structs import astuple

from goldenkit.comparison.rules.language import parse_rule
from goldenkit.core.dtypes import DType, resolve
from goldenkit.core.errors import InvalidValueError
from goldenkit.core.results import RuleSpec
from goldenkit.store.formats import limits
from goldenkit.store.formats.tree import folded
from goldenkit.tools.diff.streaming import Detail


class Reading(Struct, frozen=True):
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    rule: RuleSpec | None = None

    @classmethod
    def parse(cls, dtype: str | None = None, shape: str | None = None, rule: str | None = None) -> "Reading":
        return cls(
            None if dtype is None else resolve(dtype),
            None if shape is None else _parse_shape(shape),
            None if rule is None else parse_rule(rule).text,
        )

    def over(self, other: "Reading") -> "Reading":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Reading(*(theirs if ours is None else ours for ours, theirs in pairs))


class Options(Struct, frozen=True):
    given: Reading = field(default_factory=Reading)  # on the command line
    configured: dict[str, Reading] = field(default_factory=dict)  # by glob; the first that matches counts
    tensor: str | None = None
    allow_missing: bool = False
    forbids_drift: bool = False  # between two trees
    accepts: bool = False  # goldens that moved, and rules that got looser
    goldens_only: bool = False
    detail: Detail = field(default_factory=Detail)

    def reading(self, folder: tuple[str, ...], *files: str) -> Reading:
        """A glob is held against the end of the folder's path, and of the paths of `files` in it."""
        paths = [folder, *((*folder, file) for file in files)]
        for glob, reading in self.configured.items():
            pattern = folded(glob).strip("/").split("/")
            for path in paths if pattern[1:] else paths[:1]:
                ending = [*map(folded, path[-len(pattern) :])]
                if len(ending) == len(pattern) and all(map(fnmatchcase, ending, pattern)):
                    return self.given.over(reading)
        return self.given


def _parse_shape(text: str) -> tuple[int, ...]:
    lengths = re.split(r"\s*[,xX×*]\s*|\s+", text.strip("[](), "))
    if not all(re.fullmatch(r"-1|[0-9]{1,15}", length) for length in lengths) or lengths.count("-1") > 1:
        raise InvalidValueError(f"{text!r} is not a shape. Give whole numbers, as in 16x64 or 16,64.")
    if len(lengths) > limits.RANK:
        raise InvalidValueError(f"a shape of rank {len(lengths)} is past the limit of {limits.RANK}.")
    return tuple(map(int, lengths))
