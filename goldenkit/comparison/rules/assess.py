"""The verdict on one output: every option of Expect, and records field by field. No wording here."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.auto import PAIRS, needs_limits
from goldenkit.comparison.rules.elements import BoundRule, Marks
from goldenkit.comparison.rules.expect import Expect, compared_mask
from goldenkit.comparison.rules.groups import pair_up
from goldenkit.comparison.rules.language import Rule, rule_for_field
from goldenkit.comparison.rules.values import count_marked, same_bits
from goldenkit.core.dtypes import Array, leaves, scalar
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.structs import replace

# For a piece of a larger array: the root mean square of the whole compared golden, by field.
WholeRms: TypeAlias = Callable[[str], np.longdouble]


class NoLimitsError(UnsupportedError):
    pass


class Part(Struct, frozen=True, dict=True):
    """A plain array, or one field of a record array. All arrays have one shape."""

    field: str
    rule: Rule
    output: Array
    golden: Array  # within a group, reordered to face the output
    atol: Array  # with any limits that the rule takes from the reference
    compared: Array
    whole_rms: WholeRms | None = None

    def picked(self, values: Array) -> Array:
        """Returns the compared elements, flat."""
        return values.reshape(-1) if self._all_compared else values[self.compared]

    @cached_property
    def _all_compared(self) -> bool:
        return count_marked(self.compared) == self.compared.size

    @cached_property
    def bound(self) -> BoundRule:
        if self.whole_rms:
            return BoundRule(self.rule, self.golden.dtype, partial(self.whole_rms, self.field))
        return BoundRule.of(self.rule, self.picked(self.golden))

    @cached_property
    def marks(self) -> Marks:
        """What the rule makes of the part, with a mask of the part's shape."""
        flat = self.bound.marks(self.picked(self.output), self.picked(self.golden), self.picked(self.atol))
        if self._all_compared:
            return replace(flat, wrong=flat.wrong.reshape(self.golden.shape))
        wrong = np.zeros(self.golden.shape, bool)
        wrong[self.compared] = flat.wrong
        return replace(flat, wrong=wrong)


class Assessment(Struct, frozen=True, dict=True):
    parts: tuple[Part, ...]
    compared: Array
    overwritten: Array  # the `untouched` elements that changed

    @cached_property
    def ok(self) -> bool:
        return all(part.marks.ok for part in self.parts) and not count_marked(self.overwritten)

    @property
    def wrong_mask(self) -> Array:
        """A record is wrong when any of its fields is."""
        wrong = np.array(self.overwritten)
        for part in self.parts:
            wrong |= part.marks.wrong.any(axis=tuple(range(wrong.ndim, part.golden.ndim)))
        return wrong

    @property
    def wrong(self) -> int:
        if len(self.parts) == 1 and not self.parts[0].field:
            return self.parts[0].marks.count + count_marked(self.overwritten)
        return count_marked(self.wrong_mask)

    @property
    def used(self) -> float:
        return max(part.marks.used for part in self.parts)


def assess(output: Array, expect: Expect, before: Array | None = None, whole_rms: WholeRms | None = None) -> Assessment:
    """`output` has the golden's dtype and shape. `before` is what its buffer held ahead of the launch."""
    golden, compared = expect.array, compared_mask(expect)
    atol = np.broadcast_to(0.0 if expect.atol is None else expect.atol, golden.shape)
    limits = expect.limits
    if limits is None and needs_limits(expect):
        raise NoLimitsError(
            f"rule {expect.rule} takes its limits from a case's reference, and none are at hand. Give another rule, "
            "or make that the case's rule and generate it again."
        )
    if expect.groups is not None and compared.any():
        partners = _partners(expect, output, atol, compared, whole_rms)
        golden, atol = _reordered(golden, compared, partners), _reordered(atol, compared, partners)
        limits = None if limits is None else _reordered(limits, compared, partners)
    overwritten = np.broadcast_to(False, golden.shape)
    if expect.untouched is not None and before is not None:
        overwritten = np.asarray(expect.untouched & ~same_bits(output, before))
    return Assessment(_parts(expect, output, golden, atol, limits, compared, whole_rms), compared, overwritten)


def _parts(
    expect: Expect,
    output: Array,
    golden: Array,
    atol: Array,
    limits: Array | None,
    compared: Array,
    whole_rms: WholeRms | None,
) -> tuple[Part, ...]:
    has_floats = any(scalar(leaf.dtype).inexact for _, leaf in leaves(golden))
    parts = []
    for (field, got), (_, wanted) in zip(leaves(output), leaves(golden), strict=True):
        # In a record of scores and indices, atol is meant for the scores.
        slack = atol if scalar(wanted.dtype).inexact or not has_floats else np.array(0.0)
        rule = rule_for_field(expect.rule, field)
        slack = _spread(slack, wanted)
        if rule.name in PAIRS and limits is not None:
            own = dict(leaves(limits))[field]
            slack = own if expect.atol is None else np.asarray(slack + own)
        parts.append(Part(field, rule, got, wanted, slack, _spread(compared, wanted), whole_rms))
    return tuple(parts)


def _spread(per_record: Array, field: Array) -> Array:
    """A field that is itself an array has more axes than its record."""
    return np.broadcast_to(per_record[(..., *[None] * (field.ndim - per_record.ndim))], field.shape)


def _reordered(values: Array, compared: Array, partners: Array) -> Array:
    moved = values.copy()
    moved[compared] = values[compared][partners]
    return moved


def _partners(expect: Expect, output: Array, atol: Array, compared: Array, whole_rms: WholeRms | None) -> Array:
    """Returns, for each compared element of the output, the one of the golden in its group that it is held against."""
    got, wanted, limits = (
        output[compared],
        expect.array[compared],
        None if expect.limits is None else expect.limits[compared],
    )
    parts = _parts(expect, got, wanted, atol[compared], limits, np.ones(got.size, bool), whole_rms)

    def wrong_pairs(here: Array, there: Array) -> Array:
        wrong = np.zeros(here.size, bool)
        for part in parts:
            failed = part.bound.wrong_pairs(
                part.output[here].ravel(), part.golden[there].ravel(), part.atol[there].ravel()
            )
            wrong |= failed.reshape(here.size, math.prod(part.golden.shape[1:])).any(axis=1)
        return wrong

    groups = np.broadcast_to(np.asarray(expect.groups), compared.shape)[compared].astype(np.int64)
    return pair_up(got, wanted, groups, wrong_pairs)
