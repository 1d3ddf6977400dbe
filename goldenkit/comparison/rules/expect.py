"""A golden array with everything that decides how it is compared."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from goldenkit.comparison.rules.language import parse_rule
from goldenkit.comparison.rules.values import count_marked, widen
from goldenkit.core.dtypes import Array, as_array, label, leaves, scalar
from goldenkit.core.errors import InvalidValueError
from goldenkit.core.results import RuleSpec
from goldenkit.core.words import did_you_mean, shape_text


class Expect:
    """What an output must hold.

    rule:      a rule string; for records, optionally a dict of them by field.
    atol:      a number or array, added to the rule's limit.
    where:     a mask of the elements that are defined; the rest may hold anything.
    untouched: a mask of the elements that must keep the bytes they had before the launch.
    groups:    integer ids; elements with the same id may come in any order.
    start:     the buffer's first content, or the name of the input that the kernel updates in place.
    baseline:  what a plain implementation in the kernel's precision gives; twice its largest error is added to `atol`.
    axes:      a name for each axis, by which a diagnosis says where the wrong elements are.
    limits:    not for suites; goldenkit fills it in for the rules `auto` and `fitted`.

    `atol`, `where`, `untouched` and `groups` broadcast to the array's shape.
    """

    def __init__(
        self,
        array: Any,
        *,
        rule: str | Mapping[str, str] | None = None,
        atol: Any = None,
        where: Any = None,
        untouched: Any = None,
        groups: Any = None,
        start: Any = None,
        baseline: Any = None,
        axes: Sequence[str] | None = None,
        limits: Any = None,
    ) -> None:
        self.array = as_array(array)
        self.rule = self._checked_rule("default" if rule is None else rule)
        self.atol = self._checked_atol(atol)
        self.where = self._companion("where", where, "bool")
        self.untouched = self._companion("untouched", untouched, "bool")
        self.groups = self._companion("groups", groups, "int", "uint", "bool")
        self.start = start if start is None or isinstance(start, str) else self._checked_start(start)
        self.axes = None if axes is None else _checked_axes(axes, self.array.shape) or None
        self.limits = self._checked_limits(limits)
        self._has_baseline, self._names_rule = baseline is not None, rule is not None
        if baseline is not None:
            self.atol = self._checked_atol(
                2 * self._error_of(as_array(baseline)) + (0 if self.atol is None else self.atol)
            )

    def _error_of(self, baseline: Array) -> float:
        if baseline.shape != self.array.shape or baseline.dtype.names or self.array.dtype.names:
            raise InvalidValueError(
                f"baseline is {form(baseline)}, but the golden is {form(self.array)}. Give a plain array of its shape."
            )
        wanted = widen(self.array)
        with np.errstate(all="ignore"):
            error = float(abs(widen(baseline) - wanted).max(initial=0, where=compared_mask(self) & np.isfinite(wanted)))
        if not math.isfinite(error):
            raise InvalidValueError("baseline has a NaN or Inf where the golden has none, so it bounds nothing.")
        return error

    def _checked_limits(self, limits: Array | None) -> Array | None:
        if limits is not None:
            forms = [[(field, leaf.shape) for field, leaf in leaves(array)] for array in (limits, self.array)]
            if forms[0] != forms[1] or not all(np.all(np.isfinite(leaf) & (leaf >= 0)) for _, leaf in leaves(limits)):
                raise InvalidValueError("limits must have the golden's form, and be finite and not negative.")
        return limits

    def _checked_rule(self, rule: str | Mapping[str, str]) -> RuleSpec:
        if not isinstance(rule, Mapping):
            return parse_rule(rule).text
        if not self.array.dtype.names:
            raise InvalidValueError(f"rules by field need a structured dtype, not {label(self.array.dtype)}.")
        paths = [path for path, _ in leaves(self.array)]
        for field in rule:
            if not any(path == field or path.startswith(f"{field}.") for path in paths):
                raise InvalidValueError(f"rule names {field!r}, which is no field.{did_you_mean(str(field), paths)}")
        return {field: parse_rule(text).text for field, text in rule.items()}

    def _checked_atol(self, value: Any) -> Array | None:
        atol = self._companion("atol", value, "float", "int", "uint")
        if atol is None:
            return None
        atol = atol.astype(np.float64)
        # A NaN limit would pass or fail everything, and an infinite one would pass everything.
        if not np.all(np.isfinite(atol) & (atol >= 0)):
            raise InvalidValueError("atol must be finite and not negative. To exempt elements, use where=.")
        return atol

    def _companion(self, name: str, value: Any, *kinds: str) -> Array | None:
        if value is None:
            return None
        array = as_array(value)
        if array.dtype.names or scalar(array.dtype).kind not in kinds:
            raise InvalidValueError(f"{name} must hold {kinds[0]} values, not {label(array.dtype)}.")
        try:
            np.broadcast_to(array, self.array.shape)
        except ValueError:
            raise InvalidValueError(
                f"{name} has shape {shape_text(array.shape)}, "
                f"which does not broadcast to the golden's {shape_text(self.array.shape)}."
            ) from None
        return array

    def _checked_start(self, value: Any) -> Array:
        start = as_array(value)
        if start.dtype != self.array.dtype or start.shape != self.array.shape:
            raise InvalidValueError(f"start is {form(start)}, but the golden is {form(self.array)}. Make them equal.")
        return start


def _checked_axes(axes: object, shape: tuple[int, ...]) -> tuple[str, ...]:
    names = tuple(axes) if isinstance(axes, tuple | list) else (axes,)
    if not all(isinstance(name, str) and name.strip() and name.isprintable() for name in names):
        raise InvalidValueError(f"axes is {axes!r}. Give names, as in axes=('batch', 'head', 'dim').")
    if not len(set(names)) == len(names) == len(shape):
        raise InvalidValueError(
            f"axes is {axes!r}, but the golden's shape is {shape_text(shape)}. Give each axis a name of its own."
        )
    return names


def form(array: Array) -> str:
    """Words an array's dtype and shape."""
    return f"{label(array.dtype)} {shape_text(array.shape)}"


def options_of(expect: Expect) -> dict[str, Any]:
    """Returns the arguments that would make it again."""
    return {name: value for name, value in vars(expect).items() if not name.startswith("_")}


def has_baseline(expect: Expect) -> bool:
    return expect._has_baseline


def names_rule(expect: Expect) -> bool:
    """Tells whether it was given a rule, even if that was `default`."""
    return expect._names_rule


def with_rule(expect: Expect, rule: str) -> Expect:
    """Returns it under another rule. Unlike `changed`, this neither copies nor checks its arrays again."""
    other = copy.copy(expect)
    other.rule = rule
    return other


def changed(expect: Expect, **changes: Any) -> Expect:
    return Expect(**options_of(expect) | changes)


def compared_mask(expect: Expect) -> Array:
    """Masks the elements whose values are compared with the golden's."""
    mask = np.True_ if expect.where is None else expect.where
    return np.broadcast_to(mask if expect.untouched is None else mask & ~expect.untouched, expect.array.shape)


def checks_nothing(expect: Expect) -> bool:
    """Tells whether its masks let any output pass, though it has elements."""
    keeps_some = expect.untouched is not None and expect.untouched.any()
    return bool(expect.array.size) and not (keeps_some or count_marked(compared_mask(expect)))
