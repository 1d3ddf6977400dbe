"""Decides whether a suite still produces what is stored."""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import numpy as np

from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.auto import needs_limits
from goldenkit.comparison.rules.chunks import known_identical
from goldenkit.comparison.rules.expect import Expect, changed, form, has_baseline, names_rule, options_of, with_rule
from goldenkit.comparison.rules.language import PRESETS, parse_rule
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import SuiteError
from goldenkit.core.results import RuleSpec
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.store.formats.manifest import COMPANIONS, Manifest
from goldenkit.store.names import golden_name
from goldenkit.suite.case import Case
from goldenkit.suite.fields import SETTINGS, abridged, fields_of
from goldenkit.suite.goldens.fingerprint import was_edited
from goldenkit.suite.module import SuiteModule

_FIRST_FORMAT_WITH_FITTED = 3

# The manifests that this process has seen a suite reproduce, with the notes on that. A case may be opened many times.
_fresh: dict[tuple[SuiteModule, str], tuple[str, ...]] = {}


def note_fresh(case: Case, manifest: Manifest, notes: Sequence[str]) -> None:
    _fresh[case.module, repr(manifest)] = tuple(notes)


def notes_if_fresh(case: Case, manifest: Manifest) -> tuple[str, ...] | None:
    return _fresh.get((case.module, repr(manifest)))


def under_stored_rules(now: Tensors, manifest: Manifest) -> Tensors:
    """Leaves an output under `default` if that was what naming no rule meant when its directory was written."""
    kept = {
        name: with_rule(expect, "default")
        for name, expect in now.outputs.items()
        if not names_rule(expect) and name in manifest.outputs and manifest.outputs[name].rule == "default"
    }
    return replace(now, outputs=now.outputs | kept) if manifest.format < _FIRST_FORMAT_WITH_FITTED else now


def changed_fields(case: Case, manifest: Manifest) -> Iterator[str]:
    now, stored = fields_of(case.operation), {name: abridged(value) for name, value in manifest.fields.items()}
    if manifest.id != case.id:
        yield f"it was generated for {manifest.id}"
    for name in dict.fromkeys([*stored, *now]):
        before, after = (json.dumps(side[name], sort_keys=True) if name in side else "unset" for side in (stored, now))
        if before != after and name not in SETTINGS:
            yield f"field {name} was {before} and is now {after}"


class Check:
    """Runs a suite's `inputs` and `golden` again, and holds the results against a case's stored files."""

    def __init__(self, case: Case, manifest: Manifest, stored: Tensors, *, strict: bool) -> None:
        """With `strict`, what cannot be run again to the same effect is no longer taken on trust."""
        self._case, self._manifest, self._strict = case, manifest, strict
        self.tensors = stored  # to judge by
        self.notes: list[str] = []
        self.exact = True  # everything was run, and gave the stored bytes

    def differences(self, seed: int) -> list[str]:
        # What they print was shown when the files were generated.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return self._if_runnable(lambda: self._of_inputs(seed)) or self._if_runnable(self._of_outputs)

    def _of_inputs(self, seed: int) -> list[str]:
        drawn, stored = self._case.draw_inputs(seed, self.notes), self.tensors.inputs
        if drawn.keys() != stored.keys():
            return [f"the inputs were {', '.join(stored) or 'none'} and are now {', '.join(drawn) or 'none'}"]
        for name in drawn:
            before, after = (side.stridings.get(name, "contiguous") for side in (stored, drawn))
            if before != after:
                return [f"{name} was {before} and is now {after}"]
        if identical(drawn, stored):
            return []
        found = [text for name, array in drawn.items() for text in _drift(name, array, Expect(stored[name]))]
        if self._strict or any(form(array) != form(stored[name]) for name, array in drawn.items()):
            return found
        if not found:
            return self._on_trust("inputs() now differs from the stored inputs in the last digits")
        if identical(drawn, self._case.draw_inputs(seed)):
            return found
        return self._on_trust("inputs() does not draw from its rng alone, and gives other values each time")

    def _of_outputs(self) -> list[str]:
        # From the stored inputs, because a last-digit drift in a drawn one could grow without bound in the reference.
        today = self._case.reference(self.tensors.inputs)
        stored, now = self.tensors.outputs, under_stored_rules(today, self._manifest).with_limits_of(self.tensors)
        if any(each.rule != now.outputs[name].rule for name, each in today.outputs.items()):
            self.notes.append("its directory keeps rule default until `gen` gives it a limit for each element")
        if now.outputs.keys() != stored.keys():
            return [f"the outputs were {', '.join(stored)} and are now {', '.join(now.outputs)}"]
        for name in sorted(now.snapshots ^ self.tensors.snapshots):
            return [f"{golden_name(name)} is {'now' if name in now.snapshots else 'no longer'} a snapshot"]
        for name in sorted(now.snapshots):
            if forms := _other_form(golden_name(name), now.outputs[name].array, stored[name].array):
                return [forms]
        now = now.with_recordings(self.tensors.arrays)
        same = {name for name in stored if identical(options_of(now.outputs[name]), options_of(stored[name]))}
        others = [name for name in stored if name not in same]
        found = [text for name in others for text in _expectation(golden_name(name), now.outputs[name], stored[name])]
        if others and not found:
            # Judging by the stored values would let a kernel be wrong by that difference and the tolerance together.
            self.tensors, self.exact = now, False
            self.notes.append("golden() now differs from the stored files within the rule, and its values were used")
        return found

    def _if_runnable(self, check: Callable[[], list[str]]) -> list[str]:
        try:
            return check()
        except SuiteError as error:
            if self._strict or not error.absent_package:
                raise
            return self._on_trust(f"the package {error.absent_package} is not installed")

    def _on_trust(self, reason: str) -> list[str]:
        self.exact = False
        if was_edited(self._case, self._manifest):
            return [f"its code or its rules are not those that it was written with, and {reason}"]
        self.notes.append(f"its stored files were taken on trust, as {reason}")
        return []


def identical(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    def same(left: Any, right: Any) -> bool:
        if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
            return (left.dtype, left.shape) == (right.dtype, right.shape) and known_identical(left, right)
        return type(left) is type(right) and bool(left == right)

    return all(same(value, other.get(name)) for name, value in one.items())


def _expectation(name: str, now: Expect, stored: Expect) -> Iterator[str]:
    if now.rule != stored.rule:
        yield f"the rule of {name} was {stored.rule} and is now {now.rule}"
    if now.axes != stored.axes:
        yield f"axes= of {name} was {stored.axes} and is now {now.axes}"
    for option in COMPANIONS:
        before, after = getattr(stored, option), getattr(now, option)
        if isinstance(before, np.ndarray) and isinstance(after, np.ndarray):
            # A baseline's largest error depends on the machine's order of summing.
            rule = f"close:rtol={1 if has_baseline(now) else 1e-3}" if option == "atol" else "default"
            yield from _drift(f"{option}= of {name}", after, Expect(before, rule=rule)) if option != "limits" else ()
        elif type(before) is not type(after) or before != after:
            yield f"{option}= of {name} changed"
    if stored.limits is None and needs_limits(stored):
        yield f"{name} has no limits for rule {stored.rule}"
        return
    yield from _drift(name, now.array, changed(stored, rule=_between_references(stored.rule)))


def _between_references(rule: RuleSpec) -> RuleSpec:
    """Replaces a preset, whose allowances would hide a changed reference and which may reject an unchanged Inf."""
    if isinstance(rule, dict):
        return {field: str(_between_references(text)) for field, text in rule.items()}
    return "default" if parse_rule(rule).name in PRESETS else rule


def _other_form(name: str, now: Array, stored: Array) -> str:
    differs = form(now) != form(stored) or now.dtype != stored.dtype
    return f"{name} was {form(stored)} and is now {form(now)}" if differs else ""


def _drift(name: str, now: Array, stored: Expect) -> Iterator[str]:
    if forms := _other_form(name, now, stored.array):
        yield forms
    elif not (assessment := assess(now, stored)).ok:
        yield f"{name} differs in {counted(assessment.wrong, 'element')}"
