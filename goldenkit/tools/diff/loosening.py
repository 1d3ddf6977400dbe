"""Tells whether an output is held to less than it was: by its rule, its `atol`, its masks or its groups."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from goldenkit.comparison.rules.assess import WholeRms, assess
from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.expect import Expect, compared_mask
from goldenkit.comparison.rules.language import rule_for_field
from goldenkit.comparison.rules.leniency import allowance, concessions
from goldenkit.core.dtypes import DType, leaves, scalar
from goldenkit.core.results import RuleSpec
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.store.formats.manifest import FileEntry
from goldenkit.tools.diff.blocks import Operands
from goldenkit.tools.diff.pair import Listed, Pair, operands_of
from goldenkit.tools.diff.streaming import BLOCK, block_size, whole_rms

_TERMS = ("atol", "where", "untouched", "groups")  # the array options that decide what passes
# An allowance counts as larger past these factors. Limits that were measured again, and arrays that follow from other
# inputs, differ by chance.
_ROUNDING, _CHANCE = 1.001, 2.0
_SAMPLE = (0, 1, 10, 100, 1e-4, 1e-2)  # stands in for a golden that is not here


class UnmeasurableError(Exception):
    """Something has changed, and the file that could tell how is not here."""


def terms_text(pair: Pair) -> str:
    """Words an output's rule, with all that widens it."""
    rule = pair.reading.rule or "default"
    text = rule if isinstance(rule, str) else ", ".join(f"{field}: {each}" for field, each in rule.items())
    options = [f"atol={pair.atol:g}"] if pair.atol else []
    options += [f"{option}=[...]" for option in _TERMS if option in pair.companions]
    return f"{text} with {', '.join(options)}" if options else text


def times_text(factor: float) -> str:
    return f"{factor:,.0f} times" if 100 <= factor < 1e9 else f"{factor:.3g} times"


def ways_looser(old: Pair, new: Pair, *, same_inputs: bool) -> list[str]:
    """Both pairs have a manifest's entry. Each way is worded to follow "it now"."""
    assert old.entry and new.entry
    changed = {option for option in (*_TERMS, "limits") if _digest(old, option) != _digest(new, option)}
    same_rule, same_form = old.reading.rule == new.reading.rule, _form(old.entry) == _form(new.entry)
    files = [Listed(old.golden, old.entry), *old.companions.values(), *new.companions.values()]
    by_element = same_inputs and same_form and all(file.is_here for file in files)
    if same_rule and not (by_element and old.entry == new.entry):
        changed.discard("limits")  # they follow the golden
    if not math.prod(new.entry.shape) or (same_rule and old.atol == new.atol and not changed):
        return []
    ways = list(_by_element(old, new, changed) if by_element else _in_sum(old, new, changed, same_inputs))
    if "groups" in changed & new.companions.keys() and (same_inputs or "groups" not in old.companions):
        ways.append("takes other orders of the elements")
    for field, leaf in leaves(np.zeros((), new.entry.dtype)):
        rules = (rule_for_field(pair.reading.rule or "default", field) for pair in (old, new))
        ways += concessions(next(rules), next(rules), leaf.dtype, leaf.size * math.prod(new.entry.shape))
    return list(dict.fromkeys(ways))


def _digest(pair: Pair, option: str) -> object:
    return pair.companions[option].entry if option in pair.companions else None


def _form(entry: FileEntry) -> object:
    return entry.dtype, entry.shape


def _by_element(old: Pair, new: Pair, changed: set[str]) -> Iterator[str]:
    """Applies both sets of terms to the old golden."""
    assert old.entry
    golden = Listed(old.golden, old.entry).verified()
    if "limits" not in changed and "limits" in old.companions:
        new = replace(new, companions={**new.companions, "limits": old.companions["limits"]})
    sides = [operands_of(pair, golden, golden) for pair in (old, new)]  # with no groups, as there is nothing to reorder
    size, scale = block_size(sides[0]), whole_rms(sides[0])
    before, now = (map(side.expect, side.read(size, "golden", *side.companions)) for side in sides)
    was_measured_again = "limits" in changed and old.reading.rule == new.reading.rule
    counts, most = _widening(zip(before, now, strict=True), scale, _CHANCE if was_measured_again else _ROUNDING)
    if counts["wider"]:
        yield f"allows {_more(most)} in {counts['wider']} of {counted(counts['compared'], 'element')}"
    if counts["dropped"]:
        yield f"leaves {counted(counts['dropped'], 'more element')} unchecked"


def _in_sum(old: Pair, new: Pair, changed: set[str], same_inputs: bool) -> Iterator[str]:
    """Serves where the elements of the two do not correspond, or are not here."""
    assert new.entry
    for option in sorted(changed & {"atol", "where", "untouched"}):
        files = [pair.companions[option] for pair in (old, new) if option in pair.companions]
        if len(files) == 2 and same_inputs and not all(file.is_here for file in files):
            raise UnmeasurableError(next(file.file.name for file in files if not file.is_here))
    for option, default in (("where", 1.0), ("untouched", 0.0)):
        before, now = (_mean(pair, option, default) if option in changed else None for pair in (old, new))
        in_both = option in old.companions and option in new.companions
        if option in changed and _has_shrunk(before, now, default, _CHANCE if in_both else 1):
            yield "leaves more elements unchecked"
    atols = [_mean(pair, "atol", pair.atol or 0.0) if "atol" in changed else pair.atol for pair in (old, new)]
    if "atol" in changed and None in atols:
        yield from ["adds an atol to each element"] if "atol" not in old.companions else []
        atols = [None, None] if "atol" in old.companions and "atol" in new.companions else atols
    rules = [pair.reading.rule or "default" for pair in (old, new)]
    if rules[0] != rules[1] and all(rule in [*PAIRS, "default"] for rule in rules):
        yield "has other limits, which may be wider"
    dtype, golden = new.entry.dtype, Listed(new.golden, new.entry)
    tensor = golden.verified() if golden.is_here else None
    sides = [(_without_limits(rule, dtype), atol) for rule, atol in zip(rules, atols, strict=True)]
    operands = Operands(tensor, tensor, "default") if tensor else None
    blocks = (
        (each["golden"] for each in operands.read(block_size(operands), "golden")) if operands else [_sample(dtype)]
    )
    expects = ([Expect(block, rule=rule, atol=atol) for rule, atol in sides] for block in blocks)
    slack = _CHANCE if "atol" in changed and "atol" in old.companions else _ROUNDING
    counts, most = _widening(((one, other) for one, other in expects), whole_rms(operands) if operands else None, slack)
    if counts["wider"]:
        yield f"allows {_more(most)}"


def _has_shrunk(before: float | None, now: float | None, default: float, factor: float) -> bool:
    """Takes the shares of the elements that a mask has checked, each None if its file is not here."""
    if before is None or now is None:
        return before == default == 1 or now == default == 0
    return now * factor < before


def _mean(pair: Pair, option: str, default: float) -> float | None:
    if not (file := pair.companions.get(option)):
        return default
    if not file.is_here:
        return None
    tensor = file.verified()
    blocks = Operands(tensor, tensor, "default").read(BLOCK, "golden")
    return sum(float(block["golden"].sum(dtype=np.float64)) for block in blocks) / max(math.prod(tensor.shape), 1)


def _without_limits(spec: RuleSpec, dtype: DType) -> RuleSpec:
    """Puts `default`, which is near to them, for the rules whose limits belong to other data."""
    rules = {field: rule_for_field(spec, field) for field, _ in leaves(np.zeros((), dtype))}
    texts = {field: "default" if rule.name in PAIRS else rule.text for field, rule in rules.items()}
    return texts if dtype.names else texts[""]


def _sample(dtype: DType) -> np.ndarray:
    sample = np.zeros(len(_SAMPLE), dtype)
    for _, leaf in leaves(sample):
        leaf.T[...] = np.array(_SAMPLE if scalar(leaf.dtype).inexact else [*map(int, _SAMPLE)]).astype(leaf.dtype)
    return sample


def _widening(
    blocks: Iterator[tuple[Expect, Expect]], scale: WholeRms | None, slack: float
) -> tuple[Counter[str], float]:
    """Counts the elements that may be further off, or are no longer checked. It also returns the largest factor."""
    counts, most = Counter[str](), 0.0
    for expects in blocks:
        checked, checks = (
            compared_mask(each) | (False if each.untouched is None else each.untouched) for each in expects
        )
        counts["dropped"] += int(np.count_nonzero(checked & ~checks))
        parts = (assess(each.array, each, whole_rms=scale).parts for each in expects)
        for old, new in zip(*parts, strict=True):
            both = (old.compared & new.compared).reshape(-1)
            before, now = allowance(old)[both], allowance(new)[both]
            wider = now > before * slack
            counts.update(compared=before.size, wider=int(np.count_nonzero(wider)))
            with np.errstate(divide="ignore", over="ignore"):
                most = float((now[wider] / before[wider]).max(initial=most))
    return counts, most


def _more(factor: float) -> str:
    return f"up to {times_text(factor)} the error" if math.isfinite(factor) else "an error where it allowed none"
