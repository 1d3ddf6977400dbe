"""`gk.cases`, `gk.Strided`, `gk.Snapshot`, `tensor=` and `axes=`, as far as they need no launch."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
import pytest

import goldenkit as gk
from goldenkit.suite.catalog import discover

Mode = Enum("Mode", "SUM MAX")


@dataclass
class Op:
    dtype: object = None
    n: object = None
    causal: object = None


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"dtype": [np.float16, "bf16"], "n": range(2)}, ["float16-n0", "float16-n1", "bf16-n0", "bf16-n1"]),
        ({"n": [(4, 8), -1, 1e-5, None, "a/b"], "dtype": "f4"}, ["n4x8", "n_-1", "n1e-05", "n_None", "n_a_b"]),
        ({"causal": (True, False), "n": [7]}, ["causal-n7", "not_causal-n7"]),
        ({"n": Mode, "causal": {"full": lambda: 0}}, ["n_SUM-full", "n_MAX-full"]),
    ],
)
def test_a_grid_names_each_case_after_its_values(fields, names):
    assert list(gk.cases(Op, **fields)) == names


def test_a_grid_passes_each_combination_and_the_fixed_fields():
    assert list(gk.cases(Op, dtype="f4", n=[1, 2]).values()) == [Op("f4", 1), Op("f4", 2)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: gk.cases(Op, n=[]), "no values"),
        (lambda: gk.cases(Op, n=[1, "1"]), "two cases 'n1'"),
        (lambda: gk.cases(Op, n=[lambda: 0]), "Name the values yourself"),
        (lambda: gk.cases(Op, n=1), "nothing to vary"),
        (lambda: gk.cases(Op(), n=[1]), "not an instance"),
        (lambda: gk.Snapshot(np.ones((2, 2)), "f32"), "takes a shape first"),
        (lambda: gk.Snapshot(4, "f32", "auto"), "need a reference"),
        (lambda: gk.Strided([1, 2]), "not a list"),
        (lambda: gk.Strided(np.zeros(4, "f4,u1")["f0"]), "no whole number"),
        (lambda: gk.Expect(np.ones((2, 2)), axes=("head",)), "Give each axis a name"),
        (lambda: gk.Expect(np.ones((2, 2)), axes=("head", "head")), "a name of its own"),
    ],
)
def test_a_mistake_is_explained(make, words):
    with pytest.raises(gk.GoldenkitError, match=words):
        make()


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ("gk.cases(Double, n=[1, 2]) | gk.cases(Other, n=[2])", "both make 'n2'"),
        ("{**gk.cases(Double, n=[1]), **gk.cases(Other, n=[1])}", "both make 'n1'"),
        ("gk.cases(Double, n=[1, 2]) | gk.cases(Double, n=[2, 3])", None),
        ("{name: op for name, op in gk.cases(Double, n=[1, 2]).items() if op.n > 1}", None),
        ("{'a': Misspelt()}", "has no golden() method"),
        ("{'a': Typo(1)}", 'exactly arrays = "torch"'),
    ],
)
def test_no_case_or_golden_is_lost_in_silence(project, cases, words):
    code = """
        class Other(Double): pass
        class Typo(Double): arrays = "pytorch"
        class Misspelt: inputs = launch = check = goldens = Double.inputs
    """
    broken = discover(project.add_suite(cases, code=code).root / "cases").broken
    assert [words in suite.findings[0].message for suite in broken] == [True] * bool(words)


def test_one_tensor_of_several(tmp_path):
    np.savez(tmp_path / "layer.npz", q=np.arange(3), k=np.ones(2))
    np.save(tmp_path / "one.npy", np.ones(2))
    assert gk.load(tmp_path / "layer.npz", tensor="q").tolist() == [0, 1, 2]
    for file, name, words in [("layer.npz", None, "tensor="), ("layer.npz", "v", "q, k"), ("one.npy", "q", "no name")]:
        with pytest.raises(gk.GoldenkitError, match=words):
            gk.load(tmp_path / file, tensor=name)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [(np.s_[:, 2], "head 2."), (np.s_[1, 1:3], "batch 1, head 1-2."), (np.s_[1, 2, 3], "batch 1, head 2, dim 3.")],
)
def test_a_diagnosis_uses_the_names_of_axes(wrong, words):
    golden = np.random.default_rng(0).normal(size=(2, 4, 8))
    output = golden.copy()
    output[wrong] += 1
    assert f"Where: {words}" in gk.compare(output, gk.Expect(golden, axes=("batch", "head", "dim"))).diagnosis
