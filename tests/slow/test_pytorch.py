"""Suites that are written in PyTorch. Importing it is slow, so each command serves many cases."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
from harness import ROOT, kinds, messages, needs_gpu

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
EXAMPLE = ROOT / "docs/examples/add_rmsnorm"

SUITE = """
    from dataclasses import dataclass

    import torch

    import goldenkit as gk

    DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

    @dataclass
    class Flip:
        dtype: torch.dtype = torch.bfloat16
        rows: int = 3
        arrays = "torch"

        def inputs(self, rng):
            return {"x": torch.randint(64, (self.rows, 8), dtype=torch.uint8).view(self.dtype)}

        def golden(self, x):
            flipped = x.view(torch.uint8).to(DEVICE).flip(0)
            x.view(torch.uint8).zero_()
            return flipped.view(self.dtype)

        def launch(self, dev, x, output):
            assert x.torch.dtype == self.dtype and gk.ctype(self.dtype) == gk.ctype(x.dtype)
            output.torch.view(torch.uint8).copy_(x.torch.view(torch.uint8).flip(0))

    class View(Flip):
        def inputs(self, rng):
            return {"x": gk.Strided(torch.randn(8, 4 * self.rows, dtype=self.dtype, device=DEVICE)[:, 1::4].T)}

        def golden(self, x):
            zeros = torch.zeros(x.shape, device=DEVICE) @ torch.eye(8, device=DEVICE)  # by cuBLAS, on a GPU
            return (x.to(DEVICE) + zeros).to(self.dtype)

        def launch(self, dev, x, output):
            assert x.torch.stride() == x.strides == (4, 4 * self.rows) or not x.size
            output.torch.copy_(dev.zeros(x.shape, self.dtype).torch.add_(x.torch))

    class Recorded(View):
        def golden(self, x):
            return gk.Snapshot(x.shape, x.dtype)

    class TensorCheck(Flip):
        def check(self, output):
            return output.isnan().all()

    class Forgetful(View):
        arrays = None

    dtypes = [torch.bfloat16, torch.float8_e4m3fn, torch.float4_e2m1fn_x2, torch.int32]
    others = {"empty": Flip(torch.uint8, 0), "view": View(), "check": TensorCheck(), "forgetful": Forgetful()}
    suite = gk.Suite("Torch", gk.cases(Flip, dtype=dtypes) | others | {"recorded": Recorded()})
"""
LEAKY = """
    import torch
    from kernel_of_doubles import Doubles

    import goldenkit as gk

    torch.set_default_dtype(torch.float64)
    suite = gk.Suite("Leaky", {"a": Doubles()})
"""
DOUBLES = """
    import torch

    class Doubles:
        arrays = "torch"
        size = 8

        def inputs(self, rng):
            x = torch.randn(4)
            assert x.itemsize == self.size
            return {"x": x}

        def golden(self, x):
            return x

        def launch(self, dev, x, output):
            output.torch.copy_(x.torch)
"""


@needs_torch
def test_suites_in_pytorch(project, backend):
    project.write("cases/torch_suite/suite.py", SUITE)
    project.write("cases/kernel_of_doubles.py", DOUBLES)
    project.write("cases/leaky/suite.py", LEAKY)
    project.write("cases/plain/suite.py", LEAKY.replace("Leaky", "Plain"))
    project.edit("cases/plain/suite.py", "torch.set_default_dtype(torch.float64)", "Doubles.size = 4")
    project.copy_suite(EXAMPLE)
    generated = project("gen", "Torch", "Leaky", "Plain", "--seed", 3, "--backend", backend).text
    assert "1 not generated, 10 written" in generated, generated

    # In another process, the same seed must give the same tensors.
    cases = project.run("Torch", "Leaky", "Plain", "AddRmsNorm.bfloat16*", "-j1", backend=backend).cases
    check, forgetful = cases.pop("Torch.check"), cases.pop("Torch.forgetful")
    assert {name: (case["status"], kinds(case)) for name, case in cases.items()} == dict.fromkeys(cases, ("pass", []))
    assert "Torch.float4_e2m1fn_x2" in cases
    assert not any("trust" in note for case in cases.values() for note in case["notes"])
    assert "not return a bool" in messages(check)
    assert 'set arrays = "torch"' in messages(forgetful)


def test_pytorch_is_not_imported_for_other_suites(project):
    project.write("hidden/torch.py", "raise SystemExit('torch was imported')")
    project.environment["PYTHONPATH"] = f"{project.root}/hidden:{project.environment['PYTHONPATH']}"
    assert project.add_suite("gk.cases(Double, n=[8])").run().code == 0


def test_the_example_is_no_longer_than_its_pytest_version():
    def code(name):
        return [line for line in (EXAMPLE / name).read_text().splitlines() if line and not line.startswith('"""')]

    assert len(code("suite.py")) <= len(code("with_pytest.py"))


@needs_gpu
@needs_torch
def test_the_example_and_its_pytest_version_pass_on_a_gpu(project):
    assert project.copy_suite(EXAMPLE).run(backend="cuda").code == 0
    done = subprocess.run([sys.executable, "-m", "pytest", "cases/add_rmsnorm/with_pytest.py"], cwd=project.root)
    assert done.returncode == 0


@needs_gpu
@needs_torch
def test_probe_leaves_room_for_a_reference_on_the_gpu(project):
    project.write("cases/torch_suite/suite.py", SUITE)
    outcome = project("probe", "view", "--backend", "cuda", "--seconds", 0, "--verbose")
    assert outcome.code == 0, outcome.text
    assert "CUDA" not in outcome.text
