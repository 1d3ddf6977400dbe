"""One variation of a case, and how a worker makes its data."""

import math
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from goldenkit.backends import unmet
from goldenkit.check.runner import Runner
from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.expect import Expect, changed, checks_nothing, compared_mask, with_rule
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.comparison.rules.values import has_nan, is_finite, root_mean_square, widen
from goldenkit.core.dtypes import Array, leaves, scalar
from goldenkit.core.errors import REFUSED, GoldenkitError, SuiteError
from goldenkit.core.kinds import Kind
from goldenkit.core.phases import Phase
from goldenkit.core.pytorch import is_out_of_memory, uses_gpu
from goldenkit.core.structs import replace
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.generate import DEFAULT_SEED
from goldenkit.suite.goldens.limits import measure_limits, quietly, with_limits
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import subject_of
from goldenkit.tools.probe.fields import FieldPath, Number, with_numbers
from goldenkit.tools.probe.memory import at_most
from goldenkit.tools.probe.values import InputEdit, edited

# The reference and the judge make copies in float64, and the cpu backend keeps a shadow of each output.
_COPIES = 8
_ROOM = 8  # times the error of the case itself
_SHARE_NEAR_A_TIE, _DEVIATIONS = 0.02, 5
_TAIL, _MOST_WIDENING = 4, 2
_SAFE_SHARE_OF_EXPONENTS = 5 / 6
_TOO_LARGE = "it would not fit in --memory"


class InapplicableError(GoldenkitError):
    """A variation makes no case, or one with no true answer."""

    kind = Kind.SKIPPED


class _VariedCase(Case, frozen=True):
    def launch(self, dev: object, buffers: Mapping[str, object]) -> None:
        try:
            super().launch(dev, buffers)
        except SuiteError as error:
            raise InapplicableError(str(error), subject=REFUSED) if error.is_refusal else error from None


class Variation(Struct, frozen=True):
    """As a job's `variant` it makes the case, and as a part of `SetUp` the data."""

    numbers: tuple[tuple[FieldPath, Number], ...] = ()
    edits: tuple[InputEdit, ...] = ()
    must_stay_finite: bool = False
    # The inputs are drawn from the case's id, so a new name is a new seed, and one that a pasted line carries along.
    name: str = ""

    def __call__(self, base: Case) -> Case:
        try:
            return _VariedCase(base.suite, self.name, with_numbers(base, dict(self.numbers)), base.module)
        except GoldenkitError as error:
            raise InapplicableError(str(error), subject=REFUSED) from None


class OwnError(Struct, frozen=True):
    """How far an output of the case itself is from its golden."""

    typical: float = 0.0  # the golden's RMS
    largest: float = 0.0  # over that
    used: float = 0.0  # the share of its tolerance
    compared: int = 0  # elements, if its dtype is narrower than the float32 in which kernels compute
    one_step: int = 0  # those of them that are one step off

    @property
    def rounds_elsewhere(self) -> bool:
        """Whether more elements are a step off than chance explains, if kernel and reference each round only once."""
        by_chance = _SHARE_NEAR_A_TIE * self.compared
        return self.one_step > by_chance + _DEVIATIONS * math.sqrt(by_chance + 1)

    def widened(self, limits: Array, varied: Expect, floor: float) -> Array:
        """Adds to a variation's limits what the case itself shows to be normal for the kernel."""
        typical, bounds = float(root_mean_square(varied.array[compared_mask(varied)])), np.finfo(limits.dtype)
        # A golden of zeros has no scale of its own.
        floor += 0.0 if typical else scalar(varied.array.dtype).eps * min(1.0, self.typical)
        if varied.rule not in ("default", *PAIRS) or varied.atol is not None:
            floor += _ROOM * self.largest * typical  # the user allows a coarser kernel than `auto` does
        # Among the elements of many variations, the same roundings find a longer tail.
        wide = np.maximum(widen(limits) * min(max(_TAIL * self.used, 1), _MOST_WIDENING), floor)
        return np.asarray(wide.clip(bounds.smallest_normal, bounds.max), limits.dtype)


class SetUp(Struct, frozen=True):
    """Makes the runner of a variation. All that keeps it from having a true answer is an InapplicableError."""

    variation: Variation
    memory: int  # bytes
    own_errors: Mapping[str, OwnError]  # by output

    def __call__(self, given: TaskContext) -> Runner:
        return self.allowing_for_rounding(given, self.strict(given))

    def strict(self, given: TaskContext) -> Runner:
        """Returns the variation under the case's own rules."""
        subject = subject_of(given.case, with_limits(given.case, self.tensors(given)))
        return Runner(replace(subject, may_idle=True), given.backend, given.send)

    def unjudged(self, given: TaskContext) -> Runner:
        """Returns the variation for launches whose outputs nobody looks at, which spares the measuring of limits."""
        subject = subject_of(given.case, self.tensors(given).under_rule("default"))
        return Runner(replace(subject, broken_invariants=None), given.backend, given.send)

    def allowing_for_rounding(self, given: TaskContext, strict: Runner) -> Runner:
        tensors = self._with_wider_limits(given.case, strict.subject.tensors)
        return Runner(replace(strict.subject, tensors=tensors), given.backend, given.send)

    def tensors(self, given: TaskContext) -> Tensors:
        case = given.case
        case.import_libraries()  # outside the budgets of time and memory
        given.send(Phase("golden"))
        try:
            if reason := unmet(case.requires, given.options.backend):
                raise InapplicableError(f"it {reason}")
            # A reference on the GPU reserves addresses for the device's memory too.
            with at_most(self.memory, only_writable=uses_gpu()), quietly():
                tensors = self._varied(case)
                left_to_check = case.left_to_check(tensors)
                _require_check_agrees(case, tensors)
                outputs = {
                    name: _defined(expect, tensors)
                    for name, expect in tensors.under_rule(given.options.rule).outputs.items()
                }
                tensors = replace(tensors, outputs=outputs)
                if not left_to_check and all(map(checks_nothing, outputs.values())):
                    raise InapplicableError("the golden is all NaN or masked")
        except (GoldenkitError, MemoryError) as error:
            if is_out_of_memory(error.__context__ or error):
                raise InapplicableError(_TOO_LARGE) from None
            raise InapplicableError(str(error), subject=(REFUSED if isinstance(error, SuiteError) else "")) from None
        given.send(Phase("preparing"))
        return tensors

    def _varied(self, case: Case) -> Tensors:
        drawn = case.draw_inputs(DEFAULT_SEED)
        self._require_fits(sum(array.nbytes for array in drawn.values()))
        if any(name not in drawn or not drawn[name].size for name, _ in self.variation.edits):
            raise InapplicableError("the input is empty")
        inputs = edited(drawn, self.variation.edits)
        with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(invalid="warn"):
            tensors = case.reference(inputs)
        self._require_fits(tensors.nbytes)
        if self.variation.edits and any("invalid value encountered in cast" in str(each.message) for each in caught):
            raise InapplicableError("golden() casts a value that the type cannot hold, which has no true answer")
        overflows = self.variation.must_stay_finite and _non_finite(tensors.arrays.values())
        if overflows and overflows > _non_finite(case.reference(drawn).arrays.values()):
            raise InapplicableError("an input or the golden would not stay finite")
        return tensors

    def _require_fits(self, size: int) -> None:
        if _COPIES * size > self.memory:
            raise InapplicableError(_TOO_LARGE)

    def _with_wider_limits(self, case: Case, tensors: Tensors) -> Tensors:
        """A tolerance was chosen for the case's own sizes and values, so a variation must break `auto` as well."""
        outputs = dict(tensors.outputs)
        rules = {name: parse_rule(each.rule).name for name, each in outputs.items() if isinstance(each.rule, str)}
        names = [
            name for name, rule in rules.items() if rule not in ("exact", "bits", "ulp") and _is_rounded(outputs[name])
        ]
        unmeasured = {name: with_rule(outputs[name], "auto") for name in names if rules[name] not in PAIRS}
        measured = measure_limits(case, tensors, unmeasured, at_least_default=True)
        for name in names:
            expect, own = outputs[name], self.own_errors.get(name, OwnError())
            limits = np.array(measured.get(name, expect.limits))
            # Edits are what makes values that small.
            floor = _subnormal_loss([expect.array, *tensors.inputs.values()]) if self.variation.edits else 0.0
            limits = limits if limits.dtype.names else own.widened(limits, expect, floor)
            outputs[name] = _within_range(changed(expect, rule="auto", limits=limits), tensors.inputs.values())
        return replace(tensors, outputs=outputs)


def _is_rounded(expect: Expect) -> bool:
    return any(scalar(leaf.dtype).eps for _, leaf in leaves(expect.array))


def _non_finite(arrays: Iterable[Array]) -> int:
    floats = (leaf for array in arrays for _, leaf in leaves(array) if scalar(leaf.dtype).inexact)
    return sum(int(np.count_nonzero(~np.isfinite(leaf))) for leaf in floats)


def _defined(expect: Expect, tensors: Tensors) -> Expect:
    """Leaves out what a variation cannot be held to."""
    # A share of differing elements says nothing in a small output, or in one full of ties.
    if isinstance(expect.rule, str) and "differ" in (rule := parse_rule(expect.rule)).options:
        expect = changed(expect, rule=f"ulp:{rule.options['steps']}")
    # A NaN that no input brought in is the reference's 0/0, where a kernel may well have a guard.
    plain = not expect.array.dtype.names and expect.groups is None
    if plain and has_nan(expect.array) and not any(map(has_nan, tensors.inputs.values())):
        expect = changed(expect, where=~np.isnan(expect.array) & (True if expect.where is None else expect.where))
    return expect


def _within_range(expect: Expect, inputs: Iterable[Array]) -> Expect:
    """Leaves out the elements that are so near the end of their dtype that a right kernel may overflow on the way."""
    if expect.array.dtype.names or expect.groups is not None or not all(map(is_finite, inputs)):
        return expect
    values, limits = widen(expect.array), scalar(expect.array.dtype).limits
    is_huge = abs(values) > float(limits.max) ** _SAFE_SHARE_OF_EXPONENTS
    # By itself, -inf is how a reference masks an element.
    if not (is_huge & ~np.isneginf(values.real)).any():
        return expect
    return changed(expect, where=~is_huge & (True if expect.where is None else expect.where))


def _subnormal_loss(arrays: Iterable[Array]) -> float:
    """Returns what a sum may lose if each of its terms is rounded among the subnormals of one of these dtypes."""
    floats = [array for array in arrays if not array.dtype.names and scalar(array.dtype).eps]
    terms = max((length for array in floats for length in array.shape), default=1)
    limits = (scalar(array.dtype).limits for array in floats)
    return max((min(terms * float(each.smallest_subnormal), float(each.smallest_normal)) for each in limits), default=0)


def _require_check_agrees(case: Case, tensors: Tensors) -> None:
    """`check` may promise what holds only for ordinary inputs, such as that all is finite."""
    filled = {name: expect for name, expect in tensors.outputs.items() if expect.array.size}
    if tensors.unrecorded & filled.keys() or any(
        e.where is not None or e.untouched is not None for e in filled.values()
    ):
        return  # the golden is then not all that a right kernel leaves
    arrays = tensors.arrays | {name: tensors.outputs[output].array for name, output in tensors.in_place.items()}
    if broken := case.broken_invariants(arrays):
        raise InapplicableError(f"check() objects to the golden itself: {broken[0]}")
