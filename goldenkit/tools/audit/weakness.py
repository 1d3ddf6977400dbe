"""Finds the outputs of a case that a wrong kernel could get through."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from goldenkit.comparison.judge import judge_output
from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.expect import Expect, changed, compared_mask
from goldenkit.comparison.rules.language import rule_for_field
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.comparison.rules.values import same_bits, value_text
from goldenkit.core.dtypes import Array, leaves, scalar
from goldenkit.core.errors import SuiteError
from goldenkit.core.words import counted, listed
from goldenkit.suite.case import Case
from goldenkit.tools.audit.answers import ANSWERS_FROM_NOTHING, wrong_answers


def weaknesses(case: Case, tensors: Tensors) -> list[tuple[str, str]]:
    """Returns each weakness as its output's name and a message that says what to change."""
    left_to_check = case.left_to_check(tensors)
    others = [name for name in tensors.outputs if name not in left_to_check]
    with np.errstate(all="ignore"):
        found = [(name, message) for name in others for message in _Output(case, tensors, name).weaknesses()]
        return [*found, *_of_check_alone(case, tensors, left_to_check)]


def _of_check_alone(case: Case, tensors: Tensors, names: list[str]) -> Iterator[tuple[str, str]]:
    """With no golden, the only answers that are surely wrong are those that take nothing from the inputs."""
    for description, fill in ANSWERS_FROM_NOTHING.items() if names else ():
        if not _check_rejects(case, tensors, {name: fill(tensors.outputs[name].array) for name in names}):
            yield names[0], f"{listed(names)}: {description} would pass check(), its only judge. Make that stricter."


def _check_rejects(case: Case, tensors: Tensors, outputs: dict[str, Array]) -> bool:
    arrays = tensors.arrays | outputs
    arrays |= {name: arrays[updated] for name, updated in tensors.in_place.items()}
    try:
        return bool(case.broken_invariants(arrays))
    except SuiteError:
        return True


class _Output(Struct, dict=True):
    case: Case
    tensors: Tensors
    name: str

    @property
    def expect(self) -> Expect:
        return self.tensors.outputs[self.name]

    def weaknesses(self) -> Iterator[str]:
        golden, compared = self.expect.array, compared_mask(self.expect)
        if not golden.size:
            yield f"{self.name}: the golden is empty, so any kernel passes. Choose sizes that give it elements."
        elif not compared.any():
            yield f"{self.name}: every element is masked, so no value is compared. Choose inputs that define some."
        else:
            for field, leaf in leaves(golden):
                spread = np.broadcast_to(compared[(..., *[None] * (leaf.ndim - golden.ndim))], leaf.shape)
                title = f"{self.name}.{field}" if field else self.name
                yield from (f"{title}: {message}" for message in self._of_field(field, leaf, spread))

    def _of_field(self, field: str, golden: Array, compared: Array) -> Iterator[str]:
        values = golden[compared]
        all_zero = not values.astype(bool).any()
        # One value alone is constant whatever it is.
        if all_zero or (values.size > 1 and same_bits(values, values[:1]).all()):
            yield (
                f"the golden is constant: {value_text(values[0, ...])} in {counted(values.size, 'element')}. "
                "A kernel that ignores its inputs would pass. Choose inputs or parameters that make it vary."
            )
        # Failing a wrong answer takes a search through each group, and here its outcome is certain.
        if self.expect.groups is not None and self._is_exact(field, golden):
            return
        for description, answer in wrong_answers(golden, compared, self._sources(field)):
            if same_bits(answer[compared], values).all():
                continue
            output = self.expect.array.copy()
            dict(leaves(output))[field][compared] = answer[compared]
            if not judge_output(self.name, output, self.expect).ok:
                continue
            # Another order within a group, or the other zero, is not a wrong answer.
            if (differing := assess(output, changed(self.expect, rule="exact", atol=None)).wrong) and not (
                self._check_accepts_the_golden and self._check_rejects(output)
            ):
                amount = f"{differing} of {counted(int(compared_mask(self.expect).sum()), 'element')}"
                yield f"{description} would pass, though it differs in {amount}. {self._remedy(field, output)}"

    def _is_exact(self, field: str, golden: Array) -> bool:
        rule = rule_for_field(self.expect.rule, field).text
        exact = rule in ("exact", "bits") or (rule in ("default", *PAIRS) and not scalar(golden.dtype).eps)
        return exact and self.expect.atol is None

    def _sources(self, field: str) -> dict[str, Array]:
        start = self.expect.start
        sources = {f"input {name}": array for name, array in self.tensors.inputs.items()}
        sources |= {"its start content": start} if isinstance(start, np.ndarray) else {}
        return {name: dict(leaves(array)).get(field, array) for name, array in sources.items()}

    @cached_property
    def _check_accepts_the_golden(self) -> bool:
        """Whether `check` accepts the right answer. If it does not, its rejecting a wrong one shows nothing."""
        return not self._check_rejects(self.expect.array)

    def _check_rejects(self, output: Array) -> bool:
        return _check_rejects(self.case, self.tensors, {self.name: output})

    def _remedy(self, field: str, output: Array) -> str:
        rule = rule_for_field(self.expect.rule, field).text
        if self.expect.atol is not None and not assess(output, changed(self.expect, atol=None)).ok:
            return "Lower its atol, or draw inputs that give larger values."
        tighter = ("default", *(f"default:eps=1e-{digits}" for digits in range(3, 16)), "exact")
        enough = next(text for text in tighter if not assess(output, changed(self.expect, rule=text, atol=None)).ok)
        return f"Rule {rule} lets it through and {enough} would not: tighten the rule, or draw more varied inputs."
