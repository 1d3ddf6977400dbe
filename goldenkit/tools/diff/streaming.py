"""The verdict and diagnosis of an output that is read from a file, in memory that does not grow with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
from msgspec import Struct

from goldenkit.comparison.explain.diagnosis import field_title, too_lenient
from goldenkit.comparison.explain.picture import Painter
from goldenkit.comparison.explain.summary import Extent, Mismatch
from goldenkit.comparison.judge import Inputs, Judgement, judge_output
from goldenkit.comparison.rules.assess import Assessment, Part, WholeRms, assess
from goldenkit.comparison.rules.elements import BoundRule, Ruling, Tally
from goldenkit.comparison.rules.expect import changed, compared_mask
from goldenkit.comparison.rules.language import PRESETS, parse_rule
from goldenkit.comparison.rules.values import count_marked, root_mean_square
from goldenkit.core.dtypes import Array, label, leaves
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, OutputResult
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.tools.diff.blocks import Operands

# In numbers, of which a record holds several and a complex value two. `diagnose` takes up to 150 bytes for each.
WHOLE = 1 << 20
BLOCK = 1 << 18
_GROUP_WEIGHT = 8  # pairing up a wide group takes that much more memory
_MOST_PAINTED_FIELDS = 16


class Examination(Struct, frozen=True):
    ok: bool
    result: OutputResult
    findings: tuple[Finding, ...] = ()


class Detail(Struct, frozen=True):
    explains: bool = True  # otherwise a failure is only counted
    draws_passes: bool = False
    draws_failures: bool = True


def examine(name: str, operands: Operands, detail: Detail, inputs: Inputs = dict) -> Examination:
    """Judges an output in a file: as `judge_output` does if it is small, and otherwise a block at a time."""
    if _is_large(operands):
        return _Stream(name, operands).examine(detail)
    judgement = _whole(name, operands, inputs)
    result = judgement.result(
        drawn=detail.explains and (detail.draws_passes if judgement.ok else detail.draws_failures)
    )
    return Examination(judgement.ok, result, judgement.findings() if detail.explains else ())


def element_marks(operands: Operands) -> Iterator[tuple[int, Array, Array]]:
    """Yields each block's first position, and flat masks of its wrong elements and of its compared ones."""
    start = 0
    for assessment in assessments(operands):
        yield start, assessment.wrong_mask.reshape(-1), assessment.compared.reshape(-1)
        start += assessment.compared.size


def assessments(operands: Operands) -> Iterator[Assessment]:
    """Yields those of consecutive blocks."""
    yield from _Stream("", operands).assessments() if _is_large(operands) else [_whole("", operands, dict).assessment]


def block_size(operands: Operands) -> int:
    return max(1, BLOCK // _weight(operands))


def whole_rms(operands: Operands) -> WholeRms:
    @cache
    def of_field(field: str) -> np.longdouble:
        masks = [role for role in ("where", "untouched") if role in operands.companions]
        expects = map(operands.expect, operands.read(block_size(operands), "golden", *masks))
        return root_mean_square(
            dict(leaves(expect.array[compared_mask(expect)] if masks else expect.array))[field] for expect in expects
        )

    return of_field


def _is_large(operands: Operands) -> bool:
    return math.prod(operands.golden.shape) * _weight(operands) > WHOLE


def _whole(name: str, operands: Operands, inputs: Inputs) -> Judgement:
    arrays = {role: source.whole() for role, source in {"golden": operands.golden, **operands.companions}.items()}
    return judge_output(name, operands.output.whole(), changed(operands.expect(arrays), axes=operands.axes), inputs)


def _weight(operands: Operands) -> int:
    """Returns the memory that judging one element takes, in numbers."""
    dtype = operands.golden.dtype
    numbers = sum(leaf.size * (1 + (leaf.dtype.kind == "c")) for _, leaf in leaves(np.zeros(1, dtype)))
    return max(numbers, dtype.itemsize // 8, 1) * (_GROUP_WEIGHT if "groups" in operands.companions else 1)


class _Stream:
    """Counting alone settles most outputs. The first wrong element starts a pass that also says where."""

    def __init__(self, name: str, operands: Operands) -> None:
        self._name, self._operands, self._block = name, operands, block_size(operands)
        self._whole_rms = whole_rms(operands)

    def examine(self, detail: Detail) -> Examination:
        # Once a large block has been freed, glibc keeps smaller ones for reuse. That halves the time.
        np.empty(24 << 20, np.uint8)
        totals = None if detail.explains and detail.draws_passes else self._count()
        if totals is None or not totals.ok:
            totals = self._describe(detail, totals.rulings if totals else {})
            if any(ruling.blames != "wrong" for ruling in totals.rulings.values()) and not totals.blamed_by:
                totals = self._describe(detail, totals.rulings)
        used = max(ruling.used for ruling in totals.rulings.values()) if totals.ok else None
        golden, rule = self._operands.golden, self._operands.rule
        result = OutputResult(self._name, label(golden.dtype), golden.shape, rule, totals.compared, totals.wrong, used)
        result = replace(result, axes=self._operands.axes)
        if not detail.explains:
            return Examination(totals.ok, result)
        drawn = (
            painter.picture()
            for field, painter in totals.painters.items()
            if detail.draws_passes or not totals.rulings[field].ok
        )
        result = replace(result, pictures=tuple(filter(None, drawn)))
        return Examination(totals.ok, result, tuple(totals.findings(self._name)))

    def _count(self) -> "_Totals | None":
        totals = _Totals(self._operands.golden.shape)
        for assessment in self.assessments():
            totals.add(assessment)
            if totals.wrong:
                return None
        return totals

    def _describe(self, detail: Detail, blamed_by: dict[str, Ruling]) -> "_Totals":
        golden, axes = self._operands.golden, self._operands.axes or ()
        totals = _Totals(golden.shape, blamed_by, axes)
        for field, leaf in leaves(np.zeros((), golden.dtype)) if detail.explains else ():
            totals.mismatches[field] = Mismatch(golden.shape + leaf.shape, axes)
            if detail.draws_failures and len(totals.painters) < _MOST_PAINTED_FIELDS:
                totals.painters[field] = Painter(golden.shape + leaf.shape, leaf.dtype, field)
        for assessment in self.assessments():
            totals.add(assessment)
        return totals

    def assessments(self) -> Iterator[Assessment]:
        for block in self._operands.blocks(self._block):
            yield assess(block["output"], self._operands.expect(block), block.get("start"), self._whole_rms)


class _Totals:
    """What one pass has seen. Its tables are by field."""

    def __init__(
        self, shape: tuple[int, ...], blamed_by: dict[str, Ruling] | None = None, axes: tuple[str, ...] = ()
    ) -> None:
        self.blamed_by = blamed_by or {}  # the rulings of an earlier pass, which say what counts as wrong
        self.compared = self.wrong = 0
        self.mismatches: dict[str, Mismatch] = {}
        self.painters: dict[str, Painter] = {}
        self._overwritten = Extent(shape, axes)
        self._rules: dict[str, BoundRule] = {}
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._let_through: Counter[str] = Counter()  # by a preset, and not by the default rule

    def add(self, assessment: Assessment) -> None:
        self.compared += count_marked(assessment.compared)
        wrong = np.zeros(assessment.overwritten.shape, bool)
        if count_marked(assessment.overwritten):
            wrong |= assessment.overwritten
        self._overwritten.add(wrong)
        for part in assessment.parts:
            blamed = self._add_part(part)
            wrong |= blamed if blamed.size == wrong.size else blamed.reshape(wrong.size, -1).any(axis=1)
        self.wrong += int(np.count_nonzero(wrong))

    def _add_part(self, part: Part) -> Array:
        """Returns the elements to report, flat."""
        pairs = part.picked(part.output), part.picked(part.golden), part.picked(part.atol)
        wrong, tally = part.bound.tally(*pairs)
        self._rules[part.field] = part.bound
        self._tallies[part.field] += tally
        if part.rule.name in PRESETS:
            self._let_through[part.field] += replace(part, rule=parse_rule("default")).bound.tally(*pairs)[1].wrong
        if ruling := self.blamed_by.get(part.field):
            wrong = part.bound.blamed(ruling, *pairs[:2], wrong)
        if wrong.size < part.golden.size:
            wrong, picked = np.zeros(part.golden.size, bool), wrong
            wrong[part.compared.reshape(-1)] = picked
        if mismatch := self.mismatches.get(part.field):
            mismatch.add(part, wrong)
        if painter := self.painters.get(part.field):
            painter.add(part.output.reshape(-1), part.golden.reshape(-1), wrong, part.compared.reshape(-1))
        return wrong

    @cached_property
    def rulings(self) -> dict[str, Ruling]:
        """Concludes on each field. Ask only when the pass is complete, since the answer is kept."""
        return {field: judge.conclude(self._tallies[field]) for field, judge in self._rules.items()}

    @property
    def ok(self) -> bool:
        return all(ruling.ok for ruling in self.rulings.values()) and not self._overwritten.count

    def findings(self, name: str) -> Iterator[Finding]:
        for field, ruling in self.rulings.items():
            title, rule = field_title(name, field), self._rules[field].rule.text
            if not ruling.ok:
                yield self.mismatches[field].finding(title, self._tallies[field].size, rule, ruling.reason)
            elif self.ok and self._let_through[field]:
                yield too_lenient(title, rule, self._let_through[field])
        if self._overwritten.count:
            amount = f"{self._overwritten.count} of {counted(self._overwritten.seen, 'element')}"
            yield Finding(
                Kind.OVERWRITTEN, f"{name}: {amount} changed: {self._overwritten}; the case marks that as untouched"
            )
