"""A case's data as its launches are judged."""

from goldenkit.core.errors import SuiteError
from goldenkit.core.files import shown
from goldenkit.rules.expect import Expect, changed, compared_mask
from goldenkit.rules.values import count_marked
from goldenkit.suite.case import Case, Tensors


def under_rule(tensors: Tensors, rule: str | None) -> Tensors:
    if not rule:
        return tensors
    return Tensors(tensors.inputs, {name: changed(expect, rule=rule) for name, expect in tensors.outputs.items()})


def to_judge(case: Case, tensors: Tensors, rule: str | None) -> Tensors:
    _require_something_to_check(case, tensors.outputs)
    return under_rule(tensors, rule)


def _require_something_to_check(case: Case, outputs: dict[str, Expect]) -> None:
    """A pass that no kernel could fail would be a false one."""
    if hasattr(case.operation, "check") or not any(expect.array.size for expect in outputs.values()):
        return
    for expect in outputs.values():
        if count_marked(compared_mask(expect)) or (expect.untouched is not None and expect.untouched.any()):
            return
    raise SuiteError(
        f"{shown(case.module.path)}: where= leaves no element to compare. Correct the mask, or add check()."
    )
