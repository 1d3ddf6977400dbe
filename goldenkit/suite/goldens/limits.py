"""Gives outputs the limits of the rules `auto` and `fitted`, by calling the reference again on nudged inputs."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress

import numpy as np

from goldenkit.comparison.rules.auto import Movement, needs_limits, nudged, pairs_needed
from goldenkit.comparison.rules.expect import Expect, changed, form
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.structs import replace
from goldenkit.suite.case import Case


def with_limits(case: Case, tensors: Tensors, notes: list[str] | None = None) -> Tensors:
    """Completes the outputs whose rule needs limits, and that have none yet."""
    lacking = {name: each for name, each in tensors.outputs.items() if each.limits is None and needs_limits(each)}
    limits = measure_limits(case, tensors, lacking, notes)
    completed = {name: changed(expect, limits=limits[name]) for name, expect in lacking.items()}
    return replace(tensors, outputs=tensors.outputs | completed)


def measure_limits(
    case: Case,
    tensors: Tensors,
    outputs: Mapping[str, Expect],
    notes: list[str] | None = None,
    *,
    at_least_default: bool = False,
) -> dict[str, Array]:
    """Returns the limits of those outputs, under the rules that they have there."""
    movements = {name: Movement(expect, tensors.inputs) for name, expect in outputs.items()}
    # A snapshot's placeholder says nothing of how it would move.
    pairs = {name: pairs_needed(expect) for name, expect in outputs.items() if name not in tensors.snapshots}
    rng = np.random.default_rng(0)
    with quietly():
        for number in range(max(pairs.values(), default=0)):
            sides = _nudged_goldens(case, tensors, rng)
            for name in (name for name, most in pairs.items() if number < most):
                both = [side[name].array for side in sides if name in side]
                if [*map(form, both)] == [form(outputs[name].array)] * 2:
                    movements[name].add(*both)
        limits = {name: each.limits(at_least_default=at_least_default) for name, each in movements.items()}
    if notes is not None:
        unmoved = (name for name, movement in movements.items() if not movement.pairs)
        notes += (
            f"golden() gives no {name} for nudged inputs, so it has the limits of rule default" for name in unmoved
        )
    return limits


def _nudged_goldens(case: Case, tensors: Tensors, rng: np.random.Generator) -> list[dict[str, Expect]]:
    """Returns none if the reference refuses such inputs, as it may probabilities that no longer sum to one."""
    moved = {name: nudged(array, rng) for name, array in tensors.inputs.items()}
    with suppress(GoldenkitError):
        both = (tensors.inputs.with_values({name: pair[side] for name, pair in moved.items()}) for side in (0, 1))
        return [case.reference(inputs).outputs for inputs in both]
    return []


@contextmanager
def quietly() -> Iterator[None]:
    """Hides what a reference prints or warns of when it is given inputs that are not the user's."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
