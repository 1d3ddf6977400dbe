"""A GPU's answers to the checks: a digest of each, or a sample of the values where the instruction is approximate."""

import hashlib
import re
from functools import cache
from pathlib import Path

import numpy as np
from operands import DTYPES, EDGES, FLOATS, THREADS

DIGESTS, SAMPLES = (Path(__file__).with_name(name) for name in ("digests.tsv", "samples.npz"))
SAMPLED = np.union1d(np.arange(EDGES), np.arange(0, THREADS, 5))
# The PTX manual's bounds, as an absolute and a relative error. Beyond them comes one step, for rounding.
BOUNDS = {
    "div.*": (0, 2**-22),
    "rsqrt.*ftz.f64|rcp.*f64": (0, 2**-19),
    "rsqrt.*f64": (0, 2**-50),
    "(rcp|sqrt|rsqrt).*": (0, 2**-22.9),
    "(sin|cos).*": (2**-20.5, 0),
    "lg2.*": (2**-22, 2**-22),
    "ex2.*f32": (0, 2**-22),
    "ex2.*bf16.*": (0, 2**-7),
    "ex2.*": (0, 2**-9.9),
    "tanh.*f32": (0, 2**-11),
    "tanh.*bf16.*": (2**-8, 0),
    "tanh.*": (2**-10.987, 0),
}


def is_approximate(name):
    return bool(re.search(r"\.(approx|full)\.", name))


def digest(row):
    return hashlib.blake2s(row.tobytes(), digest_size=6).hexdigest()


@cache
def recorded():
    with np.load(SAMPLES) as samples:
        return dict(line.split("\t") for line in DIGESTS.read_text().splitlines()) | dict(samples)


def record(rows):
    DIGESTS.write_text("".join(f"{name}\t{digest(row)}\n" for name, row in rows.items() if not is_approximate(name)))
    np.savez_compressed(SAMPLES, **{name: row[SAMPLED] for name, row in rows.items() if is_approximate(name)})


def agrees(name, row):
    return (
        not len(far_off(name, row[SAMPLED], recorded()[name]))
        if is_approximate(name)
        else digest(row) == recorded()[name]
    )


def far_off(name, ours, theirs):
    """Returns the threads whose values differ by more than the instruction's bound."""
    kind = name.rpartition(".")[2]
    scalar = kind.removesuffix("x2")

    def values(bits):
        lanes = np.ascontiguousarray(bits).view(DTYPES[scalar]).reshape(len(bits), -1)
        return lanes[:, : 1 + (kind != scalar)].astype(np.float64)

    absolute, relative = next(bound for pattern, bound in BOUNDS.items() if re.fullmatch(pattern, name))
    exponent, fraction = FLOATS[scalar]
    with np.errstate(all="ignore"):
        got, wanted = values(ours), values(theirs)
        tiniest = 2.0 ** (2 - 2 ** (exponent - 1) - fraction)
        near = np.isclose(got, wanted, relative + 2.0 ** -(fraction + 1), absolute + tiniest, equal_nan=True)
    return SAMPLED[~near.all(axis=1)]
