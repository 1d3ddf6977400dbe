"""The verdict and diagnosis of an output that is read from a file, in memory that does not grow with it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from goldenkit.comparison.assess import Assessment, Part, assess
from goldenkit.comparison.blocks import Operands
from goldenkit.comparison.diagnosis import diagnose, weaknesses
from goldenkit.comparison.expect import compared_mask
from goldenkit.comparison.judge import Ruling, Tally
from goldenkit.comparison.picture import Painter, pictures
from goldenkit.comparison.rules import PRESETS, parse_rule
from goldenkit.comparison.summary import Extent, Mismatch
from goldenkit.comparison.values import count_marked, root_mean_square
from goldenkit.dtypes import Array, label, leaves
from goldenkit.results import Finding, OutputResult
from goldenkit.words import counted

# In numbers, of which a record holds several and a complex value two. `diagnose` takes up to 150 bytes for each.
WHOLE = 1 << 20
BLOCK = 1 << 18
_MOST_PAINTED_FIELDS = 16


@dataclass(frozen=True)
class Examination:
    ok: bool
    result: OutputResult
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Detail:
    explains: bool = True  # otherwise a failure is only counted
    draws_passes: bool = False


def examine(
    name: str, operands: Operands, detail: Detail, inputs: Callable[[], Mapping[str, Array]] = dict
) -> Examination:
    """`inputs` loads the arrays that a small wrong output may be a copy of, by what to call them."""
    dtype = operands.golden.dtype
    numbers = sum(leaf.size * (1 + (leaf.dtype.kind == "c")) for _, leaf in leaves(np.zeros(1, dtype)))
    weight = max(numbers, dtype.itemsize // 8, 1)
    if math.prod(operands.golden.shape) * weight <= WHOLE:
        return _whole(name, operands, detail, inputs)
    return _Stream(name, operands, max(1, BLOCK // weight)).examine(detail)


def _result(name: str, operands: Operands, compared: int, wrong: int, used: float | None) -> OutputResult:
    return OutputResult(name, label(operands.golden.dtype), operands.golden.shape, operands.rule, compared, wrong, used)


def _whole(name: str, operands: Operands, detail: Detail, inputs: Callable[[], Mapping[str, Array]]) -> Examination:
    arrays = {role: source.whole() for role, source in {"golden": operands.golden, **operands.companions}.items()}
    before = arrays.get("start")
    assessment = assess(operands.output.whole(), operands.expect(arrays), before)
    ok = assessment.ok
    result = _result(
        name, operands, count_marked(assessment.compared), assessment.wrong, assessment.used if ok else None
    )
    if not detail.explains:
        return Examination(ok, result)
    if detail.draws_passes or not ok:
        result = replace(result, pictures=pictures(assessment, before))
    if ok:
        return Examination(ok, result, tuple(weaknesses(name, assessment)))
    sources = {**({} if before is None else {"its start content": before}), **inputs()}
    return Examination(ok, result, tuple(diagnose(name, assessment, sources)))


class _Stream:
    """One pass counts, which settles the verdict. A second says where, if there is anything to say."""

    def __init__(self, name: str, operands: Operands, block: int) -> None:
        self._name, self._operands, self._block = name, operands, block
        self._whole_rms = cache(self._rms)

    def examine(self, detail: Detail) -> Examination:
        tallies: dict[str, Tally] = {}
        missed: dict[str, int] = {}  # what the default rule would fail, under a preset
        compared = overwritten = 0
        for assessment in self._assessments():
            compared += count_marked(assessment.compared)
            overwritten += count_marked(assessment.overwritten)
            for part in assessment.parts:
                tallies[part.field] = tallies.get(part.field, Tally()) + _tally(part)[1]
                if part.rule.name in PRESETS:
                    strict = _tally(replace(part, rule=parse_rule("default")))[1]
                    missed[part.field] = missed.get(part.field, 0) + strict.wrong
        rulings = {part.field: part.judge.conclude(tallies[part.field]) for part in assessment.parts}
        ok = all(ruling.ok for ruling in rulings.values()) and not overwritten
        used = max(ruling.used for ruling in rulings.values()) if ok else None
        examination = Examination(ok, _result(self._name, self._operands, compared, 0, used))
        if not ok or any(tally.wrong for tally in tallies.values()) or (detail.explains and detail.draws_passes):
            examination = self._described(examination, rulings, tallies, detail)
        if ok and detail.explains:
            weak = (self._weakness(part, missed[part.field]) for part in assessment.parts if missed.get(part.field))
            return replace(examination, findings=tuple(weak))
        return examination

    def _described(
        self, examination: Examination, rulings: dict[str, Ruling], tallies: dict[str, Tally], detail: Detail
    ) -> Examination:
        golden = self._operands.golden
        fields = dict(leaves(np.zeros((), golden.dtype)))
        shapes = {field: golden.shape + leaf.shape for field, leaf in fields.items()}
        failed = [field for field in fields if not rulings[field].ok and detail.explains]
        mismatches = {field: Mismatch(shapes[field]) for field in failed}
        drawn = [*fields] if examination.ok and detail.explains and detail.draws_passes else failed
        painters = {field: Painter(shapes[field], fields[field].dtype, field) for field in drawn[:_MOST_PAINTED_FIELDS]}
        overwritten, wrong = Extent(golden.shape), 0
        for assessment in self._assessments():
            overwritten.add(assessment.overwritten)
            records = np.array(assessment.overwritten)
            for part in assessment.parts:
                blamed = _blamed(part, rulings[part.field])
                records |= blamed.reshape(records.size, -1).any(axis=1)
                if part.field in mismatches:
                    mismatches[part.field].add(part, blamed)
                if part.field in painters:
                    flat = (array.reshape(-1) for array in (part.output, part.golden, blamed, part.compared))
                    painters[part.field].add(*flat)
            wrong += int(np.count_nonzero(records))
        findings = [
            mismatch.finding(self._title(part), tallies[part.field].size, part.rule.text, rulings[part.field].reason)
            for part in assessment.parts
            if (mismatch := mismatches.get(part.field))
        ]
        if overwritten.count:
            changed = f"{overwritten.count} of {counted(overwritten.seen, 'element')} changed: {overwritten}"
            findings.append(Finding("overwritten", f"{self._name}: {changed}; the case marks that as untouched"))
        painted = tuple(filter(None, (painter.picture() for painter in painters.values())))
        return Examination(examination.ok, replace(examination.result, wrong=wrong, pictures=painted), tuple(findings))

    def _assessments(self) -> Iterator[Assessment]:
        for block in self._operands.blocks(self._block):
            yield assess(block["output"], self._operands.expect(block), block.get("start"), self._whole_rms)

    def _rms(self, field: str) -> np.longdouble:
        masks = [role for role in ("where", "untouched") if role in self._operands.companions]
        expects = map(self._operands.expect, self._operands.read(self._block, "golden", *masks))
        return root_mean_square(
            dict(leaves(expect.array[compared_mask(expect)] if masks else expect.array))[field] for expect in expects
        )

    def _title(self, part: Part) -> str:
        return f"{self._name}.{part.field}" if part.field else self._name

    def _weakness(self, part: Part, count: int) -> Finding:
        missed = counted(count, "element")
        return Finding("weak", f"{self._title(part)}: rule {part.rule.text} passes it, but default would fail {missed}")


def _tally(part: Part) -> tuple[Array, Tally]:
    return part.judge.tally(part.picked(part.output), part.picked(part.golden), part.picked(part.atol))


def _blamed(part: Part, ruling: Ruling) -> Array:
    """Flat, over all the part's elements."""
    picked = part.judge.blamed(ruling, part.picked(part.output), part.picked(part.golden), _tally(part)[0])
    if picked.size == part.golden.size:
        return picked
    blamed = np.zeros(part.golden.size, bool)
    blamed[part.compared.reshape(-1)] = picked
    return blamed
