"""The arithmetic of the pto rule, which is all in float32."""

import numpy as np

from goldenkit.comparison.rules.language import Rule
from goldenkit.core.dtypes import Array, scalar

_ZERO = np.float32(1e-6)


def _single(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return values.astype(np.complex64 if scalar(values.dtype).kind == "complex" else np.float32)


def eps_of(rule: Rule) -> np.float32:
    with np.errstate(over="ignore"):
        return np.float32(rule.options.get("eps", 1e-3))


def errors(rule: Rule, output: Array, golden: Array, atol: Array) -> tuple[Array, Array]:
    got, wanted, eps = _single(output), _single(golden), eps_of(rule)
    error = np.maximum(np.abs(wanted - got) - atol.astype(np.float32), 0)
    relative = error / np.abs(wanted)
    wrong = ((error > eps) & (relative > eps)) | (np.isnan(got) != np.isnan(wanted))
    return wrong, np.minimum(error, relative) / eps


def zeros(output: Array, golden: Array) -> Array:
    return np.asarray((np.abs(_single(output)) <= _ZERO) & (np.abs(_single(golden)) > _ZERO))


def allowed_errors(rule: Rule, size: int) -> float:
    with np.errstate(over="ignore"):
        return float(rule.options.get("allowed") or np.floor(float(np.float32(size) * eps_of(rule))))
