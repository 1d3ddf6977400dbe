"""`goldenkit record`. Importing PyTorch is slow, so each command makes many calls."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from harness import Project, kinds, snapshot

pytestmark = pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs PyTorch and Triton")

OPS = """
    import enum
    from collections import namedtuple

    import torch
    import triton
    import triton.language as tl

    Mode = enum.Enum("Mode", "PLAIN TWICE")
    Both = namedtuple("Both", "scaled total")


    @triton.jit
    def scale_rows(x, weight, out, width, row_step, column_step, factor, limit, BLOCK: tl.constexpr):
        row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + row * row_step + columns * column_step, columns < width).to(tl.float32)
        values *= tl.load(weight + columns, columns < width) * factor
        tl.store(out + row * width + columns, values, columns < limit)


    def scale(x, weight, factor=1.0, *, mode=Mode.PLAIN, label="", out=None, overrun=0):
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device) if out is None else out
        rows, width = x.shape
        factor *= 2 if mode is Mode.TWICE else 1
        if x.numel():
            grid = rows, triton.cdiv(width, 64)
            scale_rows[grid](x, weight, out, width, *x.stride(), factor, width + overrun, BLOCK=64)
        return out


    BY_NAME = {"scale": scale}


    def various(tensors, extra=None, **options):
        first, second = tensors
        if options.get("noise"):
            return first + torch.randn_like(first)
        if options.get("by global"):
            return first * BY_NAME.get("factor", 1)
        if options.get("in place"):
            first.mul_(2)
            second.add_(1)  # which is seen in `first` too, if they overlap
            return None
        return Both({"y": first @ second.T * (2 if first is second else 1)}, (extra, first.shape[0]))


    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, factor):
            ctx.save_for_backward(x, weight)
            ctx.factor = factor
            return scale(x, weight, factor)

        @staticmethod
        def backward(ctx, grad):
            x, weight = ctx.saved_tensors
            for_weight = (grad * x).sum(0) * ctx.factor
            return scale(grad, weight, ctx.factor, out=x.detach()), for_weight, None


    apply_scale = Scale.apply
"""
OPERATOR = """
    import torch

    from mylib.ops import scale


    @torch.library.custom_op("mylib::scaled", mutates_args=())
    def scaled(x: torch.Tensor, weight: torch.Tensor, factor: float) -> torch.Tensor:
        return scale(x, weight, factor)
"""
PRELUDE = """
import torch
from mylib.ops import *

def randn(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)

torch.manual_seed(0)
x, weight = randn(6, 100), randn(100)
"""
HOSTILE = '"""\\\n\'); raise SystemExit  # {0}'


def with_library(root):
    project = Project(root)
    project.write("mylib/__init__.py", "")
    project.write("mylib/ops.py", OPS)
    project.write("mylib/operator.py", OPERATOR)
    return project


@pytest.fixture
def library(tmp_path):
    return with_library(tmp_path)


def record(project, function, calls, *options):
    project.write("model.py", PRELUDE + "\n".join(line.strip() for line in calls.splitlines()))
    return project("record", function, *options, sys.executable, "model.py")


def manifests(project):
    return {path.parent.name: json.loads(path.read_text()) for path in project.golden.glob("*/case.json")}


def statuses(outcome):
    return {name.partition(".")[2]: case["status"] for name, case in outcome.cases.items()}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = with_library(tmp_path_factory.mktemp("recorded"))
    calls = f"""
        scale(x, weight).cpu().numpy().tofile("first.bin")
        scale(2 * x, weight)
        BY_NAME["scale"](randn(3, 100), weight)
        scale(randn(100, 40)[:, 1:11:2].T, weight)
        scale(300 * randn(7, 100).bfloat16(), weight, 0.5, mode=Mode.TWICE, label={HOSTILE!r})
        scale(randn(2, 100), weight, out=torch.zeros(2, 100, device="cuda"))
        scale(x, weight, label=print)
        scale(randn(3000, 100), weight)
        scale(randn(9, 100), weight)
        scale(randn(10, 100), weight)
    """
    project.outcome = record(project, "mylib.ops:scale", calls, "--calls", "6", "--mib", "1")
    project.first = snapshot(project.golden / "scale.float32-6x100")  # before any test has run that case
    return project


def test_one_call_of_each_kind_is_kept_and_the_rest_is_named(recorded):
    assert recorded.outcome.code == 0, recorded.outcome.text
    names = [
        "float32-6x100",
        "float32-3x100",
        "float32-5x100-strided",
        "bfloat16-7x100",
        "float32-2x100",
        "float32-9x100",
    ]
    assert sorted(found := manifests(recorded)) == sorted(f"scale.{name}" for name in names)
    first = recorded.first
    assert sorted(first) == ["case.json", "golden.bin", "src0.bin", "src1.bin"]
    assert first["golden.bin"] == (recorded.root / "first.bin").read_bytes()
    assert found["scale.float32-5x100-strided"]["strided"] == {"src0": {"strides": [2, 40], "lead": 1}}
    assert found["scale.float32-2x100"]["outputs"]["output_src2"]["in_place"] == "src2"
    text = " ".join(recorded.outcome.text.split())
    assert "the argument label is of type builtin_function_or_method" in text
    assert "past --mib 1 float32 [3000, 100]" in text and "past --calls 6 float32 [10, 100]" in text


def test_the_cases_hold_the_function_as_it_is_today(recorded, backend):
    assert recorded("gen", "--all", "--check").code == 0
    assert set(statuses(recorded.run("scale", "-j1", backend=backend)).values()) == {"pass"}
    recorded.edit("mylib/ops.py", "< width) * factor", "< width) * factor * 1.05")
    try:
        assert {tuple(kinds(case)[:1]) for case in recorded.run("scale", "-j1", backend=backend).cases.values()} == {
            ("mismatch",)
        }
    finally:
        recorded.write("mylib/ops.py", OPS)


def test_probe_takes_a_case_to_other_sizes(recorded):
    probe = ("probe", "scale.float32-5x100-strided", "--backend", "sim", "--seconds", "0")
    recorded.edit("mylib/ops.py", "triton.cdiv(width, 64)", "2")
    try:
        outcome = recorded(*probe)
    finally:
        recorded.write("mylib/ops.py", OPS)
    assert outcome.code == 1 and "x_dim1=129" in outcome.text, outcome.text


def test_nothing_is_overwritten(recorded):
    before = snapshot(recorded.root / "cases") | snapshot(recorded.golden)
    outcome = recorded("record", "mylib.ops:scale", "touch", "ran")
    assert outcome.code == 2 and "--name" in outcome.text and not (recorded.root / "ran").exists()
    assert snapshot(recorded.root / "cases") | snapshot(recorded.golden) == before


def test_aliases_containers_and_host_tensors_survive(library, backend):
    calls = """
        various((x, x), extra=torch.arange(3))
        various([x.clone()[:4, :50], x[2:, 50:]], **{"in place": True})
        various([x[:4], x[2:]], **{"in place": True})
        with torch.autocast("cuda", torch.bfloat16): various((x, randn(4, 100)), torch.device("cuda", 0))
        various((x, weight), noise=float("inf"))
        assert torch.compile(lambda a: various((a, a)), fullgraph=True, backend="eager")(x[:2]).total[1] == 2
        BY_NAME["factor"] = 2
        various((x, weight), **{"by global": True})
    """
    library.write("pyproject.toml", '[tool.goldenkit]\ncommit = "manifests"\n')
    outcome = record(library, "mylib.ops:various", calls, "--backend", backend)
    assert outcome.code == 1 and "other values when it is called again" in outcome.text, outcome.text
    assert "result.total[1] is no plain tensor" in outcome.text and "it drew random numbers" in outcome.text
    found = manifests(library)
    assert {name: [*each["inputs"]] for name, each in found.items()} == {
        "various.float32-6x100": ["src0", "src1"],
        "various.float32-4x50-strided": ["src0", "src1"],
        "various.float32-600": ["src0"],
        "various.float32-6x100-2": ["src0", "src1"],
    }
    before, after = (
        np.fromfile(library.golden / "various.float32-600" / name, "f4") for name in ("src0.bin", "golden.bin")
    )
    assert np.array_equal(
        after, before * np.repeat([2, 2, 1], 200).astype("f4") + np.repeat([0, 1, 1], 200).astype("f4")
    )
    assert found["various.float32-6x100-2"]["files"]["golden.bin"]["dtype"] == "bfloat16"
    assert library.run("--all", "-j1").code == 0
    subprocess.run(["git", "init", "-q"], cwd=library.root, check=True)
    ignored = subprocess.run(["git", "check-ignore", "-q", "golden/various.float32-600/src0.bin"], cwd=library.root)
    assert ignored.returncode == 1


def test_gradients_are_those_of_the_call_alone(library, backend):
    calls = """
        weight.requires_grad_()
        y = apply_scale(x.requires_grad_() + 0, weight, 3.0)
        (y.sum() + weight.sum()).backward()
        with torch.no_grad(): Scale.apply(x, weight, 3.0)
    """
    outcome = record(library, "mylib.ops:Scale", calls, "--backend", backend, "--name", "layer")
    assert outcome.code == 0, outcome.text
    folder = library.golden / "layer.float32-6x100-grad"
    x, weight, for_x, for_weight = (
        np.fromfile(folder / f"{name}.bin", "f4").reshape(-1, 100)
        for name in ("src0", "src1", "golden_grad_src0", "golden_grad_src1")
    )
    assert np.allclose(for_x, 3 * weight) and np.allclose(for_weight, 3 * x.sum(0), atol=1e-5)
    assert manifests(library)[folder.name]["strided"]["grad"]["strides"] == [0, 0]
    library.edit("mylib/ops.py", "sum(0) * ctx.factor", "sum(0) * ctx.factor * 1.05")
    assert statuses(library.run("--all", "-j1")) == {"float32-6x100-grad": "fail", "float32-6x100": "pass"}


def test_an_operator_is_recorded_and_a_reference_is_added(library):
    calls = """
        import mylib.operator
        torch.ops.mylib.scaled(x, weight, 2.0)
        torch.ops.mylib.scaled.default(randn(3, 100), weight, 3.0)
        mylib.operator.scaled(randn(4, 100), weight, 2.0)
    """
    assert (outcome := record(library, "torch.ops.mylib.scaled", calls)).code == 0, outcome.text
    inputs = {path: data for path, data in snapshot(library.golden).items() if "src" in path}
    library.edit("cases/scaled/suite.py", "def golden(self, src0):", "def golden(self, src0, src1):")
    library.edit("cases/scaled/suite.py", "return gk.Snapshot(", "return src0 * src1 * self.factor  # (")
    assert library("gen", "--all").code == 0 and inputs.items() <= snapshot(library.golden).items()
    assert [*statuses(library.run("--all", "-j1")).values()] == ["pass"] * 3


def test_a_failing_test_names_the_line_that_keeps_its_call_and_a_finding_is_not_kept(library):
    tests = """
def test_wrong():
    torch.testing.assert_close(scale(x, weight), x * weight + 1)

def test_overrun():
    scale(randn(2, 100), weight, overrun=1)
"""
    library.write("test_ops.py", PRELUDE + tests)
    pytest_ = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-Werror::pytest.PytestWarning")
    text = library("exec", *pytest_).text
    assert "goldenkit record mylib.ops:scale pytest test_ops.py::test_wrong" in text
    assert "scale pytest test_ops.py::test_overrun" not in text
    outcome = library("record", "mylib.ops:scale", *pytest_)
    assert outcome.code == 1 and "it had a finding" in outcome.text and "may be wrong" in outcome.text
    assert [*manifests(library)] == ["scale.float32-6x100"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("python", "model.py"), "MODULE:FUNCTION"),
        (("a:b; import os", "true"), "MODULE:FUNCTION"),
        (("json:loads", "--name", "../up", "true"), "cannot name a suite"),
        (("json:loads", "--calls", "0", "true"), "--calls"),
        (("json:loads",), "COMMAND"),
        (("mylib:f", "true", "--name"), "never imported mylib"),
        (("csv:Dialect", sys.executable, "-c", "import csv"), "is a type"),
        (("glob:globb", sys.executable, "-c", "import glob"), "Did you mean glob"),
        (("glob:glob", "--", sys.executable, "-c", "import glob"), "made no call"),
        (("glob:glob", sys.executable, "-c", "import glob; glob.glob('*')"), "had not imported PyTorch"),
    ],
)
def test_a_wrong_call_is_named_and_writes_nothing(project, arguments, words):
    outcome = project("record", *arguments)
    assert outcome.code == 2 and words in outcome.text, outcome.text
    assert not [*project.root.iterdir()]
