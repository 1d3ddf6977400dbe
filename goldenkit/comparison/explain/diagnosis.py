"""Puts an assessment into words: how many elements are wrong, where, how badly, and what they look like."""

from collections.abc import Iterator, Mapping

import numpy as np

from goldenkit.comparison.explain.advice import passing_rule
from goldenkit.comparison.explain.likeness import stories
from goldenkit.comparison.explain.regions import index_text, locate
from goldenkit.comparison.explain.summary import Mismatch, mismatch_text
from goldenkit.comparison.explain.textmap import text_map
from goldenkit.comparison.explain.worst import counts_text, special_counts, worst_table
from goldenkit.comparison.rules.assess import Assessment, Part
from goldenkit.comparison.rules.chunks import spans
from goldenkit.comparison.rules.language import PRESETS, parse_rule
from goldenkit.comparison.rules.values import count_marked, widen
from goldenkit.core.dtypes import Array
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.core.words import counted

_MOST_STUDIED = 1 << 21  # wrong elements; the full diagnosis takes a microsecond and 100 bytes for each


def diagnose(
    name: str,
    assessment: Assessment,
    sources: Mapping[str, Array] | None = None,
    unwritten: Mapping[str, Array] | None = None,
    axes: tuple[str, ...] = (),
) -> Iterator[Finding]:
    """`unwritten` masks, by field, the elements that the kernel is known not to have written."""
    for part in assessment.parts:
        title = field_title(name, part.field)
        missed = (unwritten or {}).get(part.field, np.False_)
        if missed.any():
            considered = part.compared if part.compared.any() else np.ones(missed.shape, bool)
            yield _marked(Kind.UNWRITTEN, title, np.asarray(missed), considered, "never written", axes)
        if not part.marks.ok and (wrong := np.asarray(part.marks.wrong & ~missed)).any():
            written = replace(part, compared=np.asarray(part.compared & ~missed))
            yield _mismatch(title, written, part, wrong, sources, axes)
    if count_marked(assessment.overwritten):
        everything = np.ones(assessment.overwritten.shape, bool)
        finding = _marked(Kind.OVERWRITTEN, name, assessment.overwritten, everything, "changed", axes)
        yield replace(finding, message=f"{finding.message}; the case marks that as untouched")


def weaknesses(name: str, assessment: Assessment) -> Iterator[Finding]:
    """Yields a warning for what a preset passed and the default rule would fail."""
    for part in assessment.parts:
        if part.rule.name not in PRESETS or not part.marks.ok:
            continue
        strict = replace(part, rule=parse_rule("default")).marks
        if not strict.ok:
            special = _special_counts(part.output[strict.wrong], part.golden[strict.wrong])
            yield too_lenient(field_title(name, part.field), part.rule.text, strict.count, special)


def too_lenient(title: str, rule: str, let_through: int, special: str = "") -> Finding:
    message = f"{title}: rule {rule} passes it, but default would fail {counted(let_through, 'element')}"
    return Finding(Kind.WEAK, message + (f" ({special})" if special else ""))


def field_title(name: str, field: str) -> str:
    return f"{name}.{field}" if field else name


def _marked(
    kind: Kind, title: str, marked: Array, considered: Array, state: str, axes: tuple[str, ...] = ()
) -> Finding:
    count, place = int(np.count_nonzero(marked)), locate(marked, considered, axes)
    amount = f"{count} of {counted(int(np.count_nonzero(considered)), 'element')}"
    if place and place.share == 1 and not place.has_strays:
        plural = place.words.partition(" (")[0].rpartition(", ")[2].startswith(("rows ", "columns ", "elements "))
        message = f"{place.words} {'were' if plural else 'was'} {state} ({amount})"
    else:
        where = place.words if place else f"scattered, the first at {index_text(int(marked.argmax()), marked.shape)}"
        message = f"{amount} were {state}: {where}"
    return Finding(kind, f"{title}: {message}", tuple(text_map(marked, considered, state)))


def changed_input(name: str, changed: Array) -> Finding:
    finding = _marked(Kind.INPUT_MODIFIED, f"input {name}", changed, np.ones(changed.shape, bool), "changed")
    return replace(finding, details=())


@np.errstate(all="ignore")  # a signalling NaN would warn at every step
def _mismatch(
    title: str, written: Part, part: Part, wrong: Array, sources: Mapping[str, Array] | None, axes: tuple[str, ...]
) -> Finding:
    count, total = int(np.count_nonzero(wrong)), int(np.count_nonzero(part.compared))
    if count > _MOST_STUDIED:
        return _vast_mismatch(title, written, part, wrong, axes)
    place = locate(wrong, part.compared, axes, odd=~np.isfinite(widen(part.output[wrong])))
    where = place.words if place else "scattered"
    special = _special_counts(part.output[wrong], part.golden[wrong])
    message = mismatch_text(title, count, total, part.rule.text, part.marks.reason, where, special)
    if told := stories(written, wrong, sources or {}):
        message += f" Looks like: {'; '.join(told)}."
    elif rule := passing_rule(part):
        message += f" Rounding alone could explain this: rule {rule} would pass."
    table = worst_table(part.output[wrong], part.golden[wrong], np.flatnonzero(wrong), wrong.shape)
    return Finding(Kind.MISMATCH, message, (*table, *text_map(wrong, part.compared, "wrong")))


def _vast_mismatch(title: str, written: Part, part: Part, wrong: Array, axes: tuple[str, ...]) -> Finding:
    mismatch = Mismatch(wrong.shape, axes)
    flat = {name: getattr(written, name).reshape(-1) for name in ("output", "golden", "atol", "compared")}
    for span in spans(wrong.size):
        mismatch.add(replace(written, **{name: array[span] for name, array in flat.items()}), wrong.reshape(-1)[span])
    finding = mismatch.finding(title, count_marked(part.compared), part.rule.text, part.marks.reason)
    return replace(finding, details=(*finding.details, *text_map(wrong, part.compared, "wrong")))


def _special_counts(output: Array, golden: Array) -> str:
    return counts_text(special_counts(output, golden))
