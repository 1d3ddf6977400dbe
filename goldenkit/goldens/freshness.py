"""Decides whether a suite still produces what is stored."""

import json
from collections.abc import Iterator

import numpy as np

from goldenkit.core.dtypes import Array
from goldenkit.core.words import counted
from goldenkit.formats.manifest import COMPANIONS, Manifest
from goldenkit.rules.assess import assess
from goldenkit.rules.expect import Expect, changed, form
from goldenkit.rules.language import PRESETS, RuleSpec, parse_rule
from goldenkit.suite.case import Case, Tensors, golden_name
from goldenkit.suite.fields import fields_of


def changed_fields(case: Case, manifest: Manifest) -> Iterator[str]:
    now, stored = fields_of(case.operation), manifest.fields
    if manifest.id != case.id:
        yield f"it was generated for {manifest.id}"
    for name in dict.fromkeys([*stored, *now]):
        before, after = (json.dumps(side[name], sort_keys=True) if name in side else "unset" for side in (stored, now))
        if before != after:
            yield f"field {name} was {before} and is now {after}"


def differences(case: Case, stored: Tensors, seed: int) -> list[str]:
    drawn = case.draw_inputs(seed)
    if drawn.keys() != stored.inputs.keys():
        return [f"the inputs were {', '.join(stored.inputs) or 'none'} and are now {', '.join(drawn) or 'none'}"]
    found = [text for name, array in drawn.items() for text in _drift(name, array, Expect(stored.inputs[name]))]
    if found:
        return found
    # From the stored inputs, because a last-digit drift in a drawn one could grow without bound in the reference.
    outputs = case.reference(stored.inputs).outputs
    if outputs.keys() != stored.outputs.keys():
        return [f"the outputs were {', '.join(stored.outputs)} and are now {', '.join(outputs)}"]
    return [
        text for name, now in outputs.items() for text in _expectation(golden_name(name), now, stored.outputs[name])
    ]


def _expectation(name: str, now: Expect, stored: Expect) -> Iterator[str]:
    if now.rule != stored.rule:
        yield f"the rule of {name} was {stored.rule} and is now {now.rule}"
    for option in COMPANIONS:
        before, after = getattr(stored, option), getattr(now, option)
        if isinstance(before, np.ndarray) and isinstance(after, np.ndarray):
            rule = "close:rtol=1e-3" if option == "atol" else "default"
            yield from _drift(f"{option}= of {name}", after, Expect(before, rule=rule))
        elif type(before) is not type(after) or before != after:
            yield f"{option}= of {name} changed"
    yield from _drift(name, now.array, changed(stored, rule=_between_references(stored.rule)))


def _between_references(rule: RuleSpec) -> RuleSpec:
    """A preset's allowances would hide a changed reference, and some presets reject even an unchanged Inf."""
    if isinstance(rule, dict):
        return {field: str(_between_references(text)) for field, text in rule.items()}
    return "default" if parse_rule(rule).name in PRESETS else rule


def _drift(name: str, now: Array, stored: Expect) -> Iterator[str]:
    if form(now) != form(stored.array) or now.dtype != stored.array.dtype:
        yield f"{name} was {form(stored.array)} and is now {form(now)}"
    elif not (assessment := assess(now, stored)).ok:
        yield f"{name} differs in {counted(assessment.wrong, 'element')}"
