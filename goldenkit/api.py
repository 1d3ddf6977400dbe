"""The `gk.*` names."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from goldenkit.comparison.judge import judge_output
from goldenkit.comparison.rules.expect import Expect, changed, checks_nothing, form
from goldenkit.core.dtypes import Array, as_array, ctype, resolve
from goldenkit.core.errors import GoldenkitError, InvalidValueError
from goldenkit.cuda.user_arrays import cleared_on_device
from goldenkit.store.alone import open_alone
from goldenkit.suite.grid import cases
from goldenkit.suite.model import Suite
from goldenkit.suite.module import active_module
from goldenkit.suite.recorded import copy_of, copy_result, load_call
from goldenkit.suite.snapshot import Snapshot
from goldenkit.suite.strided import Strided

__all__ = [
    "Expect",
    "GoldenkitError",
    "Snapshot",
    "Strided",
    "Suite",
    "assert_matches",
    "cases",
    "compare",
    "copy_of",
    "copy_result",
    "ctype",
    "load",
    "load_call",
]


@dataclass(frozen=True)
class Comparison:
    ok: bool
    wrong: int  # elements; a preset that allows outliers can be ok with some
    tolerance_used: float | None  # the largest error over its limit; None unless ok
    diagnosis: str  # for people; empty when there is nothing to say

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.diagnosis or "output matches the golden"


def compare(output: Any, golden: Any, rule: str | Mapping[str, str] | None = None) -> Comparison:
    """Judges `output` against `golden`, an array or an `Expect`. `rule` replaces the default or the Expect's own.

    A different shape or dtype is never ok, and nothing broadcasts. Byte order and memory layout do not matter.
    It takes NumPy, CuPy and PyTorch arrays. Two on one GPU are downloaded only if they may not match.
    """
    if (used := cleared_on_device(output, golden, rule)) is not None:
        return Comparison(True, 0, used, "")
    expect = golden if isinstance(golden, Expect) else Expect(golden)
    if rule is not None:
        expect = changed(expect, rule=rule)
    output = as_array(output)
    if form(output) != form(expect.array):
        difference = "shape" if output.shape != expect.array.shape else "dtype"
        message = f"output: the {difference} differs: it is {form(output)}, but the golden is {form(expect.array)}"
        return Comparison(False, max(output.size, expect.array.size, 1), None, message)
    if checks_nothing(expect):
        raise InvalidValueError("where= leaves no element to compare. Correct the mask.")
    judgement = judge_output("output", output, expect)
    if expect.untouched is not None and judgement.before is None:
        raise InvalidValueError("outside a run, untouched= needs the buffer's first content: give start= an array.")
    result = judgement.result(drawn=False)
    return Comparison(judgement.ok, result.wrong, result.tolerance_used, "\n".join(map(str, judgement.findings())))


def assert_matches(output: Any, golden: Any, rule: str | Mapping[str, str] | None = None) -> None:
    """As `compare`, but raises AssertionError with the diagnosis."""
    __tracebackhide__ = True
    result = compare(output, golden, rule)
    if not result.ok:
        raise AssertionError(result.diagnosis)


def load(
    path: str | os.PathLike[str],
    dtype: object = None,
    shape: int | Sequence[int] | None = None,
    *,
    tensor: str | None = None,
) -> Array:
    """Reads a .npy file, a `tensor` of a .npz or .safetensors file, or a raw file of `dtype` and `shape`.

    A case.json beside a raw file can supply those. In a suite, `path` is relative to the suite's folder.
    """
    file = module.directory / path if (module := active_module()) else Path(path)
    form = None if dtype is None else resolve(dtype), (shape,) if isinstance(shape, int) else shape
    with open_alone(file, *form, tensor, "Name one with tensor=.", strict=True) as stored:
        return as_array(stored.whole().copy())
