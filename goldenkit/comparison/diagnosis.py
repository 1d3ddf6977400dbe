"""Puts an assessment into words: how many elements are wrong, where, how badly, and what they look like."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from goldenkit.comparison.advice import passing_rule
from goldenkit.comparison.assess import Assessment, Part
from goldenkit.comparison.likeness import stories
from goldenkit.comparison.regions import index_text, locate
from goldenkit.comparison.rules import PRESETS, parse_rule
from goldenkit.comparison.textmap import text_map
from goldenkit.comparison.values import codes, count_marked, steps_apart, value_text, widen
from goldenkit.dtypes import Array, scalar
from goldenkit.results import Finding
from goldenkit.words import counted

_WORST_SHOWN = 5


def diagnose(
    name: str,
    assessment: Assessment,
    sources: Mapping[str, Array] | None = None,
    unwritten: Mapping[str, Array] | None = None,
) -> Iterator[Finding]:
    """`unwritten` masks, by field, the elements that the kernel is known not to have written."""
    for part in assessment.parts:
        title = _title(name, part)
        missed = (unwritten or {}).get(part.field, np.False_)
        if missed.any():
            yield _marked("unwritten", title, np.asarray(missed), part.compared, "never written")
        if not part.verdict.ok and (wrong := np.asarray(part.verdict.wrong & ~missed)).any():
            yield _mismatch(title, replace(part, compared=np.asarray(part.compared & ~missed)), part, wrong, sources)
    if count_marked(assessment.overwritten):
        everything = np.ones(assessment.overwritten.shape, bool)
        finding = _marked("overwritten", name, assessment.overwritten, everything, "changed")
        yield replace(finding, message=f"{finding.message}; the case marks that as untouched")


def weaknesses(name: str, assessment: Assessment) -> Iterator[Finding]:
    """What a preset passed that the default rule would fail."""
    for part in assessment.parts:
        if part.rule.name not in PRESETS or not part.verdict.ok:
            continue
        strict = replace(part, rule=parse_rule("default")).verdict
        if not strict.ok:
            wrong = counted(strict.count, "element")
            special = _special_counts(part.output[strict.wrong], part.golden[strict.wrong])
            yield Finding(
                "weak",
                f"{_title(name, part)}: rule {part.rule.text} passes it, but default would fail {wrong}"
                + (f" ({special})" if special else ""),
            )


def _title(name: str, part: Part) -> str:
    return f"{name}.{part.field}" if part.field else name


def _marked(kind: str, title: str, marked: Array, considered: Array, state: str) -> Finding:
    count, place = int(np.count_nonzero(marked)), locate(marked, considered)
    amount = f"{count} of {counted(int(np.count_nonzero(considered)), 'element')}"
    if place and not place.startswith(("most of", "scattered")):
        plural = place.partition(" (")[0].rpartition(", ")[2].startswith(("rows ", "columns ", "elements "))
        message = f"{place} {'were' if plural else 'was'} {state} ({amount})"
    else:
        where = place or f"scattered, the first at {index_text(int(marked.argmax()), marked.shape)}"
        message = f"{amount} were {state}: {where}"
    return Finding(kind, f"{title}: {message}", tuple(text_map(marked, considered, state)))


def changed_input(name: str, changed: Array) -> Finding:
    finding = _marked("input-modified", f"input {name}", changed, np.ones(changed.shape, bool), "changed")
    return replace(finding, details=())


@np.errstate(all="ignore")  # a signalling NaN would warn at every step
def _mismatch(title: str, written: Part, part: Part, wrong: Array, sources: Mapping[str, Array] | None) -> Finding:
    count, total = int(np.count_nonzero(wrong)), int(np.count_nonzero(part.compared))
    message = f"{title}: {count} of {counted(total, 'element')} {'is' if count == 1 else 'are'} wrong"
    message += f" under rule {part.rule.text}" + (f" ({part.verdict.reason})" if part.verdict.reason else "")
    place = locate(wrong, part.compared)
    message += f". Where: {place or 'scattered'}."
    if special := _special_counts(part.output[wrong], part.golden[wrong]):
        message += f" Among them: {special}."
    if told := stories(written, wrong, sources or {}):
        message += f" Looks like: {'; '.join(told)}."
    elif rule := passing_rule(part):
        message += f" Rounding alone could explain this: rule {rule} would pass."
    return Finding("mismatch", message, (*_worst(part, wrong), *text_map(wrong, part.compared, "wrong")))


def _special_counts(output: Array, golden: Array) -> str:
    return counts_text(special_counts(output, golden))


@np.errstate(all="ignore")
def special_counts(output: Array, golden: Array) -> Counter[str]:
    got, wanted = widen(output), widen(golden)
    masks = {
        "NaN in the output": np.isnan(got),
        "Inf in the output": np.isinf(got) & ~np.isnan(got),
        "finite where the golden is NaN": np.isfinite(got) & np.isnan(wanted),
        "finite where the golden is Inf": np.isfinite(got) & np.isinf(wanted) & ~np.isnan(wanted),
    }
    return Counter({words: int(np.count_nonzero(mask)) for words, mask in masks.items()})


def counts_text(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {words}" for words, count in counts.items() if count)


def _worst(part: Part, wrong: Array) -> list[str]:
    return worst_table(part.output[wrong], part.golden[wrong], np.flatnonzero(wrong), wrong.shape)


@np.errstate(all="ignore")
def worst_pairs(output: Array, golden: Array) -> tuple[Array, Array]:
    """Their places and errors: the largest finite ones, then the first NaN or Inf, which would otherwise hide them."""
    extended = scalar(golden.dtype).bits >= 64
    errors = np.abs(widen(output, extended=extended) - widen(golden, extended=extended))
    finite, special = np.flatnonzero(np.isfinite(errors)), np.flatnonzero(~np.isfinite(errors))
    if finite.size > _WORST_SHOWN:
        finite = finite[errors[finite] >= np.partition(errors[finite], -_WORST_SHOWN)[-_WORST_SHOWN]]
    largest = finite[np.argsort(-errors[finite], kind="stable")[:_WORST_SHOWN]]
    chosen = np.concatenate([largest, special[: max(2, _WORST_SHOWN - largest.size)]])
    return chosen, errors[chosen]


@np.errstate(all="ignore")
def worst_table(output: Array, golden: Array, positions: Array, shape: tuple[int, ...]) -> list[str]:
    """Of some wrong pairs, which lie at flat `positions` in an array of `shape`."""
    rows = [["index", "output", "golden", "abs error", "rel error", "ULP"]]
    for chosen, error in zip(*worst_pairs(output, golden), strict=True):
        pair = output[chosen : chosen + 1], golden[chosen : chosen + 1]
        rows.append([index_text(positions[chosen], shape), *_cells(*pair, error)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]


def _cells(output: Array, golden: Array, error: np.floating) -> list[str]:
    row = scalar(golden.dtype)
    values = [value_text(side.reshape(())) for side in (output, golden)]
    if values[0] == values[1] and row.kind != "complex":
        values = [f"{text} ({int(codes(side)[0]):#x})" for text, side in zip(values, (output, golden), strict=True)]
    if not np.isfinite(error):
        return [*values, "-", "-", "-"]
    size = np.abs(widen(golden, extended=True)[0])
    return [
        *values,
        f"{error:.3g}" if row.inexact else str(int(error)),
        f"{error / size:.3g}" if size else "-",
        str(steps_apart(output, golden)[0]),
    ]
