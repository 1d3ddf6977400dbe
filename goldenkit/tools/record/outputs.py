"""The outputs of a recorded call, and the rule that each is held to."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from goldenkit.attach.recording.calls import Call, Input, Stored, after_name
from goldenkit.comparison.rules.values import root_mean_square, widen
from goldenkit.core.dtypes import Array, resolve, scalar
from goldenkit.core.structs import replace

# Another backend sums in another order and approximates differently. In 16 bits, that is two or three steps.
_EPS = {"bfloat16": 0.02, "float16": 0.003, "float32": 2e-4, "complex64": 2e-4, "float64": 1e-7, "complex128": 1e-7}
_NARROW = "ulp:1,differ=0.02"  # for floats of 8 bits or fewer, which a last digit can tip into the next step
_QUARTILES = 4  # the RMS of a normal distribution is a little over three times its lowest quartile


class Output(Struct, frozen=True):
    key: str  # in the dict that `golden` returns
    role: Literal["result", "update", "gradient"]
    tensor: Stored  # its dtype and shape. For all but a gradient, the call's folder holds what the real run gave
    path: str = ""  # of a result
    of: Input | None = None  # of an update or a gradient

    @property
    def name(self) -> str:
        return f"output_{self.key}" if self.key else "output"


def gradients_of(call: Call) -> list[Stored]:
    """Lists those that reached its results."""
    return [result.gradient for result in call.results if result.gradient]


def stored_inputs(call: Call) -> list[Stored]:
    return [*(each.tensor for each in call.inputs), *gradients_of(call)]


def outputs_of(call: Call) -> list[Output]:
    results = [Output(str(place), "result", each.tensor, each.path) for place, each in enumerate(call.results)]
    updates = [
        Output(each.tensor.name, "update", replace(each.tensor, name=after_name(each.tensor.name)), of=each)
        for each in call.inputs
        if each.is_updated
    ]
    tracked = [each for each in call.inputs if each.requires_grad and gradients_of(call)]
    first, *rest = (*results, *updates, *(Output(f"grad_{e.tensor.name}", "gradient", e.tensor, of=e) for e in tracked))
    return [replace(first, key="") if len(results or updates) == 1 else first, *rest]


def rule_for(call: Call, output: Output, golden: Array | None) -> str:
    """The coarsest float of the call decides, since a float32 sum of bfloat16 terms is no better than they are."""
    row = scalar(resolve(output.tensor.dtype))
    if row.name not in _EPS:
        return _NARROW if row.inexact else "exact"
    dtypes = [each.dtype for each in (*stored_inputs(call), *(each.tensor for each in outputs_of(call)))]
    eps = max(_EPS.get(name, 0.0) for name in (*dtypes, call.autocast.rpartition(".")[2]))
    # The scale of `default` stops at 1, and rises to that with a few large values.
    if (
        golden is None
        or not (size := _typical_size(golden))
        or size / 2 <= min(1.0, float(root_mean_square(golden))) <= 2 * size
    ):
        return f"default:eps={eps:g}"
    atol = max(eps * 2.0 ** math.floor(math.log2(size)), float(row.limits.smallest_subnormal))
    return f"close:atol={atol:.2g},rtol={eps:g}"


def _typical_size(golden: Array) -> float:
    """Neither outliers nor the huge value of a mask count, since they would let the other elements be anything."""
    sizes = np.abs(widen(golden[np.isfinite(golden)]))
    sizes = sizes[(sizes > 0) & (sizes < sizes.max(initial=0))]
    if not sizes.size:
        return 0.0
    quartile, most = np.quantile(sizes, [0.25, 0.99], method="higher")
    return min(float(root_mean_square(sizes[sizes <= most])), max(1.0, _QUARTILES * float(quartile)))
