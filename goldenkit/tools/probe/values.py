"""The changes that are made to the values of inputs.

Each is a Python statement on an array `x`, so what a failure prints for pasting is the very code that was run. None
depends on the array's size, so that a failing case can shrink.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.tensors import Inputs
from goldenkit.comparison.rules.values import widen
from goldenkit.core.dtypes import DType, Scalar, scalar
from goldenkit.suite.case import Case
from goldenkit.suite.strided import Strided
from goldenkit.tools.search.literal import class_name

NON_FINITE = ("nan", "inf", "-inf")
KINDS = (
    *NON_FINITE,
    "zeros",
    "-0",
    "subnormal",
    "ties",
    "negative",
    "scaled-up",
    "scaled-down",
    "codes",
    "true",
    "false",
)

InputEdit: TypeAlias = tuple[str, str]  # an input's name, and a statement

_EXPONENTS = (4, 8, 12)
_FEW = ("x.flat[x.size // 3]", "x.flat[[0, -1]]")
_ROW_STARTS = "x[..., : x.shape[-1] // 2]"


class ValueChange(Struct, frozen=True):
    kind: str
    inputs: tuple[str, ...]
    statement: str
    also: tuple[str, ...] = ()  # other kinds of value that it brings in

    @property
    def name(self) -> str:
        return f"{self.kind} in {self.inputs[0]}" if len(self.inputs) == 1 else self.kind

    @property
    def must_stay_finite(self) -> bool:
        return "scaled-up" in (self.kind, *self.also)

    @property
    def edits(self) -> tuple[InputEdit, ...]:
        return tuple((name, self.statement) for name in self.inputs)


def changes_for(inputs: Mapping[str, tuple[DType, tuple[int, ...]]]) -> list[ValueChange]:
    """Lists the changes to inputs of those dtypes and shapes. Integers are left alone, since they are often indices."""
    rows = {name: scalar(dtype) for name, (dtype, shape) in inputs.items() if not dtype.names and 0 not in shape}
    changes = [change for name, row in rows.items() for change in _of_input(name, row, len(inputs[name][1]))]
    floats = tuple(name for name, row in rows.items() if row.inexact)
    changes += [ValueChange(kind, floats, statement) for kind, statement in _scalings() if len(floats) > 1]
    return sorted(changes, key=lambda change: (max(map(KINDS.index, (change.kind, *change.also))), change.also))


def layouts_for(name: str, rank: int) -> list[ValueChange]:
    """Lists the views in which a wrapper may get a tensor. They keep its values."""
    views = ["np.concatenate([x, x], -1)[..., : x.shape[-1]]", "np.ascontiguousarray(x.mT).mT"][: min(rank, 2)]
    return [ValueChange("layouts", (name,), f"x = gk.Strided({view})") for view in views]


def _of_input(name: str, row: Scalar, rank: int) -> Iterator[ValueChange]:
    def change(kind: str, *statements: str) -> Iterator[ValueChange]:
        return (ValueChange(kind, (name,), statement) for statement in statements)

    def filling(kind: str, value: str, *places: str) -> Iterator[ValueChange]:
        return change(kind, *(f"{place} = {value}" for place in places if rank or place != _ROW_STARTS))

    rows = "x[..., ::3, :]" if rank > 1 else "x[...]"
    if row.kind == "bool":
        for value in (True, False):
            yield from filling(str(value).lower(), str(value), *dict.fromkeys([rows, "x[...]", _ROW_STARTS]))
    if not row.inexact:
        return
    if _holds(row, math.nan):
        yield from filling("nan", "np.nan", *_FEW, rows)
    if _holds(row, math.inf):
        yield from filling("inf", "np.inf", *_FEW, rows)
        yield from filling("-inf", "-np.inf", *_FEW, _ROW_STARTS, rows)
    if _holds(row, 0.0):
        yield from filling("zeros", "0", "x.flat[::3]", _ROW_STARTS, rows)
        yield ValueChange("-0", (name,), "x.flat[::3] = -0.0", ("zeros",))
        yield from filling("subnormal", repr(float(row.limits.smallest_normal) / 2), "x.flat[::3]", rows)
        yield from change("negative", "x[...] = -abs(x)")
        if row.eps:  # for a maximum that starts from -1000, say
            yield ValueChange("negative", (name,), "x[...] = -abs(x) * np.float64(2**12) - 2**14", ("scaled-up",))
    yield from change("ties", "x[...] = np.random.default_rng(0).choice(x.flat[:3], x.shape)", f"{rows} = x.flat[0]")
    yield from change("ties", "x[...] = np.ceil(x.real * np.float64(2)) / 2")
    yield from (ValueChange(kind, (name,), statement) for kind, statement in _scalings())
    if row.bits <= 8:
        codes = f"codes = np.arange({2**row.bits}, dtype=np.uint8).view(x.dtype)"
        yield from change("codes", f"{codes}; x.flat = codes[np.isfinite(codes.astype(np.float32))]")
        yield ValueChange("codes", (name,), f"{codes}; x.flat = codes[::-1]", NON_FINITE)


def _scalings() -> Iterator[tuple[str, str]]:
    for kind, sign in (("scaled-up", ""), ("scaled-down", "-")):
        yield from ((kind, f"x[...] = x * np.float64(2**{sign}{exponent})") for exponent in _EXPONENTS)


def _holds(row: Scalar, value: float) -> bool:
    with np.errstate(all="ignore"):
        return str(widen(np.array(value).astype(row.dtype)).real) == str(value)


def edited(inputs: Inputs, edits: Iterable[InputEdit]) -> Inputs:
    arrays, stridings = {}, dict(inputs.stridings)
    for name, statement in edits:
        if name not in arrays:
            # In its own layout, since the elements of a broadcast view can only change together.
            values, striding = inputs[name], inputs.stridings.get(name)
            arrays[name] = striding.view(striding.spread(values), values.shape) if striding else values.copy()
        exec(statement, names := {"np": np, "gk": SimpleNamespace(Strided=Strided), "x": arrays[name]})
        if isinstance(view := names["x"], Strided):
            stridings[name] = view.striding
    return Inputs(inputs | {name: np.asarray(array, order="C") for name, array in arrays.items()}, stridings)


def edits_as_class(edits: Sequence[InputEdit], name: str, case: Case, strided: Iterable[str]) -> list[str]:
    """Writes a subclass of a case's operation whose inputs have the edits."""
    known = case.module.namespace
    lines = [f"class {name}({class_name(case)}):", "    def inputs(self, rng):"]
    if "np" not in known:
        lines.append("        import numpy as np")
    # NumPy cannot read a tensor of a narrow type.
    has_tensors = case.uses_torch or "torch" in known
    if has_tensors and "gk" not in known:
        lines.append("        import goldenkit as gk")
    lines.append("        drawn = dict(super().inputs(rng))")
    for array, its_edits in itertools.groupby(edits, key=lambda edit: edit[0]):
        entry = f'drawn["{array}"]'
        copy = f"gk.Expect({entry}).array.copy()" if has_tensors else f"np.array({entry})"
        lines.append(f"        x = {entry}.array" if array in strided else f"        x = {entry} = {copy}")
        lines += (f"        {part}" for _, statement in its_edits for part in statement.split("; "))
    return [*lines, "        return drawn"]
