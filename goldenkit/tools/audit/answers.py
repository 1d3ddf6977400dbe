"""The wrong answers that a faulty kernel tends to give."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from goldenkit.comparison.rules.values import finite_part, same_bits, widen
from goldenkit.core.dtypes import TABLE, Array, leaves, scalar

_NARROWER = {
    "float64": "float32",
    "float32": "float16",
    "float16": "float8_e4m3fn",
    "bfloat16": "float8_e4m3fn",
    "complex128": "complex64",
    **{name: "float4_e2m1fn" for name, row in TABLE.items() if row.kind == "float" and row.bits in (6, 8)},
    **{f"{sign}int{bits}": f"{sign}int{bits // 2}" for sign in ("", "u") for bits in (64, 32, 16, 8)},
}


def wrong_answers(golden: Array, compared: Array, sources: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    """Each with its description. `golden` is not a record, and `compared` marks at least one of its elements.

    An answer may turn out to equal the golden. `sources` are the arrays that a kernel might copy.
    """
    values = golden[compared]

    def with_values(new: Array) -> Array:
        answer = golden.copy()
        answer[compared] = new
        return answer

    yield "zeros", np.zeros_like(golden)
    if (middle := _median(values)) != 0:
        yield "a constant", np.full_like(golden, middle)
    for name, source in sources.items():
        if source.size >= golden.size and not source.dtype.names:
            yield f"a copy of {name}", _cast(source.reshape(-1)[: golden.size], golden).reshape(golden.shape)
    yield "the golden shifted by one", with_values(np.roll(values, 1))
    yield from _wrong_rows(golden, compared)
    yield "a wrong last element", with_values(np.concatenate([values[:-1], _far_from_the_last(values)]))
    yield "values 5% too large", with_values(_cast(widen(values) * 1.05, golden))
    if narrower := _NARROWER.get(scalar(golden.dtype).name):
        yield f"values rounded through {narrower}", with_values(_through(values, narrower))


def _noise(like: Array) -> Array:
    rng, answer = np.random.default_rng(0), np.zeros_like(like)
    for _, leaf in leaves(answer):
        is_bool = scalar(leaf.dtype).kind == "bool"
        leaf[...] = _cast(rng.integers(0, 2, leaf.shape) if is_bool else rng.uniform(0.5, 7, leaf.shape), leaf)
    return answer


# Each makes an array like the one that it is given.
ANSWERS_FROM_NOTHING: dict[str, Callable[[Array], Array]] = {"zeros": np.zeros_like, "random values": _noise}


def _wrong_rows(golden: Array, compared: Array) -> Iterator[tuple[str, Array]]:
    lengths = [length for length in golden.shape if length > 1]
    if len(lengths) < 2:
        return
    yield "the transpose", golden.reshape(lengths).swapaxes(-1, -2).reshape(golden.shape)
    rows = golden.reshape(math.prod(lengths[:-1]), -1)
    first, *others = np.flatnonzero(compared.reshape(rows.shape).any(axis=1))
    if second := next((row for row in others if not same_bits(rows[first], rows[row]).all()), None):
        swapped = rows.copy()
        swapped[[first, second]] = rows[[second, first]]
        yield f"rows {first} and {second} swapped", swapped.reshape(golden.shape)
    cleared, last = rows.copy(), (others or [first])[-1]
    cleared[last] = 0 if widen(rows[last]).any() else 1
    yield "a wrong last row", cleared.reshape(golden.shape)


def _median(values: Array) -> Array:
    middle = values.size // 2
    return np.asarray(values[np.argpartition(widen(values).real, middle)[middle]])


def _far_from_the_last(values: Array) -> Array:
    """The golden's own value that is farthest from its last, so that the error is large by its own standard."""
    wide = finite_part(widen(values))
    distances = np.abs(wide - wide[-1])
    if distances.any():
        return values[[distances.argmax()]]
    return _cast(np.array([values[-1] == 0]), values)


def _through(values: Array, name: str) -> Array:
    exact = not scalar(values.dtype).inexact
    narrowed = (values if exact else widen(values)).astype(TABLE[name].dtype)
    # ml_dtypes before 0.7 cannot cast between some of its own types.
    return (narrowed if exact else widen(narrowed)).astype(values.dtype)


def _cast(values: Array, like: Array) -> Array:
    if values.dtype == like.dtype:
        return values
    wide, row = widen(values), scalar(like.dtype)
    wide = wide if row.kind == "complex" else wide.real
    return (wide if row.inexact else np.rint(finite_part(wide)).astype(np.int64)).astype(like.dtype)
