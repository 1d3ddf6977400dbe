"""Tells whether rule `auto` would pass what `default` has failed."""

import numpy as np

from goldenkit.core.dtypes import scalar
from goldenkit.goldens.limits import measure_limits
from goldenkit.judge.output import Judgement
from goldenkit.rules.assess import assess
from goldenkit.rules.expect import changed
from goldenkit.rules.language import parse_rule
from goldenkit.rules.values import finite_part, widen
from goldenkit.run.trial import Trial
from goldenkit.suite.case import Case

_LARGEST_ROUNDING = 0.1  # of an output's largest value
_MOST_BYTES = 64 << 20  # past that, measuring limits takes longer than a hint is worth


def passed_by_auto(case: Case, trial: Trial) -> list[str]:
    """Names the outputs that fail under `default` and would not under `auto`."""
    tensors = trial.tensors
    names = [name for name, each in trial.judgements.items() if not each.ok and _may_be_rounding(each)]
    names = [name for name in names if name not in tensors.snapshots]
    limits = measure_limits(case, tensors, names if tensors.nbytes <= _MOST_BYTES else [], patient=False)
    expects = {name: changed(tensors.outputs[name], rule="auto", limits=limits[name]) for name in limits}
    return [name for name, expect in expects.items() if assess(trial.outputs[name], expect, trial.before[name]).ok]


def _may_be_rounding(judgement: Judgement) -> bool:
    if not isinstance(judgement.expect.rule, str) or parse_rule(judgement.expect.rule).name != "default":
        return False
    with np.errstate(all="ignore"):
        for part in (part for part in judgement.assessment.parts if not part.marks.ok):
            error = abs(widen(part.output[part.marks.wrong]) - widen(part.golden[part.marks.wrong])).max()
            if not (
                scalar(part.golden.dtype).eps
                and error <= _LARGEST_ROUNDING * abs(finite_part(widen(part.golden))).max()
            ):
                return False
    return True
