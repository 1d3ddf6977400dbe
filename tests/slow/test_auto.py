"""Rule `auto`, `baseline=` and `deterministic`, on NumPy functions that round as kernels do."""

import json
import shutil

import numpy as np
import pytest
from harness import DOUBLE_KERNEL, kinds, snapshot

import goldenkit as gk

CANNED = """
from ml_dtypes import bfloat16
f2, f4 = np.float16, np.float32

class Canned:
    def __init__(self, dtype, shape, reference, kernel, mean=0, rule="auto"):
        self._given = dtype, shape, reference, kernel, mean, rule

    def inputs(self, rng):
        dtype, shape, _, _, mean, _ = self._given
        return {"x": rng.normal(mean, 2, shape).astype(f4).astype(dtype)}

    def golden(self, x):
        exact = self._given[2](x.astype(float))
        return gk.Expect(exact.astype(f4).astype(x.dtype) if exact.dtype == float else exact, rule=self._given[5])

    def launch(self, dev, x, output):
        output.array[...] = self._given[3](x.array.astype(f4))

def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)

def products(x): return (x[0, :, None] * x[1]).cumsum(-1)[..., -1]
def gradient(x): return softmax(x) - np.eye(*x.shape, dtype=x.dtype)
def masked(x): return np.where(x > 0.5, x, -1e9)
def stepped(x): return np.round(8 * x) / 8

def records(x):
    both = np.zeros(len(x), [("sum", f4), ("best", np.int32)])
    both["sum"], both["best"] = x.cumsum(-1)[:, -1], x.argmax(-1)
    return both

def strict(x):
    assert np.array_equal(x, np.sort(x)) or abs(x.sum() - strict.__dict__.setdefault("sum", x.sum())) < 1e-9
    return 2 * x
"""
# The arguments of a right kernel's case, and a wrong kernel.
TWINS = {
    "long_sums": ("f4, (2, 32, 4096), products, {}", "products", "lambda x: products(x.astype(f2).astype(f4))"),
    "tail": ("bfloat16, (2, 32003), gradient, {}", "gradient", "lambda x: gradient(x) * (abs(gradient(x)) > 2e-5)"),
    "ill_conditioned": ("bfloat16, (8, 256), softmax, {}, 20", "softmax", "lambda x: 1.1 * softmax(x)"),
    "threshold": ("bfloat16, (8, 256), masked, {}", "masked", "lambda x: masked(x) + (abs(x - 0.52) < 0.02) * 0.2"),
    "quantiser": ("f4, 4096, stepped, {}", "stepped", "lambda x: stepped(x + 0.002)"),
    "argmax": ("f2, (64, 64), lambda x: x.argmax(1), {}", "lambda x: x.argmax(1)", "lambda x: x.round().argmax(1)"),
    "kink": (
        "f4, (2, 64, 1024), lambda x: products(x).clip(0), {}",
        "lambda x: products(x).clip(0)",
        "lambda x: products(x).clip(0.1)",
    ),
    "records": ("f4, (64, 4096), records, {}", "records", "lambda x: records(x * f4(1.001))"),
    "refuses_nudges": ("f4, 64, strict, {}", "lambda x: 2 * x", "lambda x: 2.001 * x"),
}


def cases(**kernels):
    return "{" + ", ".join(f"{name!r}: Canned({arguments})" for name, arguments in kernels.items()) + "}"


def test_right_kernels_pass_and_wrong_ones_fail_and_diff_agrees_with_no_suite(project):
    twins = {
        f"{name}_{label}": given.format(kernel)
        for name, (given, *both) in TWINS.items()
        for label, kernel in zip(("ok", "bug"), both, strict=True)
    }
    del twins["refuses_nudges_bug"]  # its reference keeps state, so it serves one case
    outcome = project.add_suite(cases(**twins), code=CANNED).run("--all", "--out", "tree")
    expected = {f"Demo.{name}": "pass" if name.endswith("ok") else "fail" for name in twins}
    assert {name: case["status"] for name, case in outcome.cases.items()} == expected
    assert "has the limits of rule default" in outcome.text
    shutil.rmtree(project.root / "cases")
    for told in (*project.root.glob("tree/*/output.verdict.json"), project.root / "tree/report.json"):
        told.unlink()
    project("diff", "tree", "--json", "diff.json")
    assert {
        case["id"]: case["status"] for case in json.loads((project.root / "diff.json").read_text())["cases"]
    } == expected


def test_default_keeps_its_verdicts_when_it_is_named(project):
    given = {
        "long": TWINS["long_sums"][0].format("products, 0, 'default'"),
        "tail": TWINS["tail"][0].format(TWINS["tail"][2] + ", 0, 'default'"),
    }
    ran = project.add_suite(cases(**given), code=CANNED).run().cases
    assert (ran["Demo.tail"]["status"], ran["Demo.long"]["status"]) == ("pass", "fail")
    assert [case["status"] for case in project.run("--all", "--rule", "auto", "--out", "tree").cases.values()] == [
        "pass",
        "fail",
    ]
    assert (project("diff", "tree/Demo.long").code, project("diff", "golden/Demo.long", "--rule", "auto").code) == (
        0,
        1,
    )


def test_limits_are_kept_while_the_data_is_and_are_never_guessed(project):
    project.add_suite(cases(a="f4, 64, lambda x: print('called') or 2 * x, lambda x: 2 * x"), code=CANNED)(
        "gen", "--all"
    )
    before = snapshot(project.golden)
    assert json.loads(before["Demo.a/case.json"])["format"] == 3
    assert (project("gen", "--all").text.count("called"), snapshot(project.golden)) == (1, before)
    project.edit("golden/Demo.a/case.json", '"limits": "golden.limits.bin"', "")
    assert (project.run().code, project("diff", "golden").code) == (0, 2)  # only `run` can work them out again
    with pytest.raises(gk.GoldenkitError, match="reference"):
        gk.compare(np.ones(2), np.zeros(2), "auto")


def test_a_baseline_allows_twice_its_largest_error():
    golden = np.float32([1, 2, 3, 9])
    expect = gk.Expect(golden, baseline=np.float16([1, 2.25, 3, 0]), where=golden < 9)
    assert (gk.compare(golden + 0.49, expect).ok, gk.compare(golden + 0.51, expect).ok) == (True, False)
    for baseline in (golden[:2], golden * np.inf):
        with pytest.raises(gk.GoldenkitError, match="baseline"):
            gk.Expect(golden, baseline=baseline)


def test_deterministic_requires_equal_bytes(project):
    kernel = "__global__ void twice(const float* in, float* out, int n) { atomicAdd(out, in[threadIdx.x]); }"
    methods = "def golden(self, src0): return gk.Expect(src0.sum(keepdims=True), start=np.zeros(1, np.float32))"
    assert project.add_kernel(kernel, methods).run().code == 0
    project.edit("cases/demo/suite.py", "class Op(Double):", "class Op(Double):\n    deterministic = True")
    assert kinds(project.run().only) == ["nondeterministic"]
    assert project.add_kernel(DOUBLE_KERNEL, "deterministic = True").run("--all", "--golden", "other").code == 0
