"""The rules on real numerics: each example in the docs passes, and fails with a classic mistake in its kernel."""

import sys
from importlib.util import find_spec

import pytest
from harness import ROOT, kinds, messages

EXAMPLES = ROOT / "docs/examples"
TRUNCATING_CAST = "__nv_fp8_e4m3(__uint_as_float(__float_as_uint(value) & 0xfff00000))"


@pytest.mark.parametrize(
    ("example", "right", "wrong", "kind", "words"),
    [
        ("gemm", "Accumulator = float", "Accumulator = half", "mismatch", "under rule fitted"),
        ("attention", "keys = query + 1", "keys = min(query + 1, (int)gridDim.x - 1)", "mismatch", "the last row"),
        ("rmsnorm", "__nv_fp8_e4m3(value)", TRUNCATING_CAST, "mismatch", "truncating cast"),
        ("cache", "slots[blockIdx.x]", "slots[blockIdx.x] ^ (blockIdx.x == 1)", "overwritten", "untouched"),
    ],
)
def test_example(project, backend, example, right, wrong, kind, words):
    project.copy_suite(EXAMPLES / example)
    passed = project.run(backend=backend)
    assert passed.code == 0, passed.text
    assert 0 <= passed.only["tolerance_used"] <= 1

    project.edit(f"cases/{example}/{example}.cu", right, wrong)
    failed = project.run(backend=backend)
    assert failed.code == 1
    assert kind in kinds(failed.only)
    assert words in messages(failed.only)


def test_a_gemm_on_tensor_cores(project, backend):
    assert project.copy_suite(EXAMPLES / "tensor_cores").run(backend=backend).code == 0
    if backend == "sim":
        project.edit("cases/tensor_cores/tensor_cores.cu", "wait_prior(1)", "wait_prior(2)")
        assert "with the first still in flight" in messages(project.run(backend=backend).only)


def test_attention_needs_a_bound_for_each_element(project, backend):
    project.copy_suite(EXAMPLES / "attention").edit("cases/attention/suite.py", "atol=8e-3 *", "atol=0 *")
    assert kinds(project.run(backend=backend).only) == ["mismatch"]


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
def test_a_launcher_that_takes_tensors(project, backend):
    project.copy_suite(EXAMPLES / "torch_extension")
    project.edit("cases/torch_extension/suite.py", '{"ragged"', '{"short": Short(1000), "ragged"')
    short = """class Short(Clamp):
    def launch(self, dev, x, output):
        x = x.torch.as_strided([900], [1])
        output.torch.copy_(dev.function("extension.cu", "clamp")(x, self.limit).resize_(1000))
\n\nsuite ="""
    project.edit("cases/torch_extension/suite.py", "suite =", short)
    ran = project.run(backend=backend)
    assert [ran.cases[f"TorchExtension.{name}"]["status"] for name in ("ragged", "short")] == ["pass", "fail"], ran.text


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
def test_an_extensions_own_tests(project):
    project.copy_suite(EXAMPLES / "torch_extension").environment["TORCH_EXTENSIONS_DIR"] = str(project.root / "built")
    more = """
        import torch
        import test_clamp

        def test_overrun():
            torch.ops.example.clamp(torch.ones(1, device="cuda").expand(100), 0.5)

        def test_nothing_waits_for_the_side_stream():
            x = torch.ones(100, device="cuda")
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.ops.example.clamp(x, 0.5)

        def test_graph():
            x = torch.ones(100, device="cuda")
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                out = torch.ops.example.clamp(x, 0.5)
            x.fill_(0.25)
            graph.replay()
            assert out.sum() == 25
    """
    project.write("cases/torch_extension/test_more.py", more)
    ran = project.execute(sys.executable, "-m", "pytest", "cases")
    found = {name.partition("::test_")[2]: kinds(case) for name, case in ran.cases.items()}
    assert found == {
        "clamp": [],
        "overrun": ["out-of-bounds"],
        "nothing_waits_for_the_side_stream": ["race"],
        "graph": [],
    }, ran.text
    assert "extension.cu:7" in ran.text
    assert "in[1]" in ran.text
    assert "was not checked" not in ran.text


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
def test_a_pytorch_operator(project, backend):
    assert project.copy_suite(EXAMPLES / "torch_layer_norm").run(backend=backend).code == 0
    project.edit("cases/torch_layer_norm/suite.py", "(self.width,))", "(self.width,), eps=0.1)")
    assert kinds(project.run(backend=backend).only) == ["mismatch"]


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
def test_rule_auto_passes_pytorchs_kernels_and_fails_them_when_a_little_too_large(project, backend):
    ran = project.run("--all", "--cases", ROOT / "tests/calibration", backend=backend).cases
    assert [name for name, case in ran.items() if case["status"] != ("pass" if name.endswith("ok") else "fail")] == []
    assert len(ran) == 90
