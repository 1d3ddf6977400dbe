"""Unedited Triton kernels, right and wrong, through the command line."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import ROOT, TEST_CASES, gpu_missing, kinds, messages

pytestmark = pytest.mark.skipif(not (find_spec("triton") and find_spec("torch")), reason="needs Triton and PyTorch")

KERNELS = TEST_CASES / "triton_kernels"
PRODUCTS = ("matmul", "descriptors", "attention")


def place_of(text):
    lines = (KERNELS / "kernels.py").read_text().split("\n")
    return f"kernels.py:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def details(case):
    return "\n".join(line for finding in case["findings"] for line in finding["details"])


def compiled_for(architecture):
    texts = (path.read_text() for path in Path(os.environ["GOLDENKIT_CACHE"], "entries").glob("*/*/*.ptx"))
    return "".join(text for text in texts if f".target {architecture}" in text)


def test_right_and_wrong_kernels(project):
    """They share one test, because each process takes seconds to load Triton and PyTorch."""
    ran = project.run("--all", "--cases", KERNELS, "--jobs", 1, backend="sim").cases
    cases = {name.partition(".")[2]: case for name, case in ran.items()}
    passed = {name for name, case in cases.items() if case["status"] == "pass"}
    assert passed == {"add", "tuned_add", "accumulate", "accumulate_untuned", "first_column", *PRODUCTS}, cases[
        "accumulate"
    ]
    assert all(form in compiled_for("sm_90") for form in ("wgmma.mma_async", "cp.async.bulk.tensor"))

    # Each configuration starts from the case's own total. What Triton's reduction does in shared memory is no race.
    assert cases["accumulate"]["launches"] == 7
    assert kinds(cases["accumulate_unrestored"]) == kinds(cases["accumulate_wiped"]) == ["autotune", "mismatch"]
    assert not any("race" in note for note in cases["accumulate"]["notes"])
    unfit = "add with BLOCK=16, num_warps=4, num_stages=3 was not checked"
    assert any(unfit in note and "less than a warp" in note for note in cases["tuned_add"]["notes"])

    for name in ("tuned_add_tail", "operator_tail", "backward_tail"):
        assert kinds(cases[name]) == ["uninitialised", "mismatch"], name
    assert "autotuned: add with BLOCK=256, BUG=tail," in details(cases["tuned_add_tail"])
    overrun = cases["tuned_add_overrun"]
    assert "wrote out[1000], past the end of its 1000 elements" in messages(overrun)
    assert messages(overrun).endswith(place_of("mask=places <= n"))
    assert "BUG=overrun" in details(overrun)
    assert "autotuned: accumulate with BLOCK=128" in details(cases["accumulate_crash"])

    race = cases["accumulate_lost_update"]["findings"][0]
    assert race["kind"] == "race"
    assert race["message"].count(f"{place_of('tl.load(total) + part')},") == 2

    assert kinds(cases["tf32"]) == kinds(cases["tf32_and_wrong"]) == ["mismatch"]
    assert any("TF32" in note and "in matmul." in note for note in cases["tf32"]["notes"])
    assert not any("TF32" in note for note in cases["tf32_and_wrong"]["notes"])

    assert kinds(cases["add_uncompilable"]) == ["compile"]
    assert f"{place_of('tl.arange')}: Triton cannot compile add: " in messages(cases["add_uncompilable"])


def test_matrix_products_for_sm_80(project):
    project.environment["TRITON_OVERRIDE_ARCH"] = "sm80"
    ran = project.run(*PRODUCTS, "--cases", KERNELS, "--jobs", 1, "--races", "strict", backend="sim")
    assert ran.code == 0, ran.text
    assert all(form in compiled_for("sm_80") for form in ("mma.sync", "ldmatrix", "cp.async.cg"))


def test_the_example_passes_and_fails_without_its_mask(project, backend):
    project.copy_suite(ROOT / "docs/examples/triton_softmax")
    coverage = ("--coverage", "lines.info") if backend == "sim" else ()
    passed = project.run("--all", *coverage, backend=backend)
    assert (passed.code, passed.only["launches"]) == (0, 7), passed.text
    if coverage:
        # The store, in the 37 blocks of 2 warps and of 8.
        assert f"DA:12,{37 * (64 + 256)}\n" in (project.root / "lines.info").read_text()

    project.edit("cases/triton_softmax/softmax_kernel.py", "tl.sum(weights), mask=inside", "tl.sum(weights)")
    failed = project.run(backend=backend).only
    assert kinds(failed)[0] == "out-of-bounds"
    assert "autotuned: softmax with num_warps=2" in details(failed)
    assert ("softmax_kernel.py:12" if backend == "sim" else "wrote past the end of output") in messages(failed)


@pytest.mark.skipif(not gpu_missing(), reason="Triton would find the GPU")
def test_the_cpu_backend_points_to_sim(project):
    assert "Use --backend sim" in messages(project.run("Triton.add", "--cases", KERNELS, backend="cpu").only)


def test_probe_finds_an_index_that_wraps(project):
    project("probe", "first_column", "--cases", KERNELS, "--backend", "sim", "--seconds", 0, "--json", "probe.json")
    (case,) = json.loads((project.root / "probe.json").read_text())["cases"]
    assert kinds(case) == ["overflow"]
    assert place_of("tl.program_id(0) * width") in messages(case)
    assert "by running the grid's first and last blocks" in details(case)


def test_a_triton_with_other_internals_is_named_and_a_suite_without_triton_imports_none(project):
    project.write(
        "elsewhere/triton.py",
        """
        from types import SimpleNamespace

        class JITFunction:
            fn = lambda: None
            run = None

        __version__, runtime = "9.0.0", SimpleNamespace(JITFunction=JITFunction)
        CompilationError = SyntaxError
        """,
    )
    project.environment["PYTHONPATH"] = os.pathsep.join(
        [str(project.root / "elsewhere"), project.environment["PYTHONPATH"]]
    )
    code = """
        class Without(Double):
            def launch(self, dev, src0, output):
                output.array[:] = 2 * src0.array * ("triton" not in __import__("sys").modules)

        class With(Double):
            def launch(self, dev, src0, output):
                __import__("triton").JITFunction().run(src0)
        """
    project.add_suite('{"a": Without(8), "b": With(8)}', code=code)
    ran = project.run("--all", "--jobs", 1, backend="sim").cases
    assert ran["Demo.a"]["status"] == "pass"
    assert kinds(ran["Demo.b"]) == ["unsupported"]
    assert "Triton 9.0.0" in messages(ran["Demo.b"])
    assert "Install a version from 3.6 to 3.9" in messages(ran["Demo.b"])


SCALING = """
    import triton, triton.language as tl, settings

    @triton.jit
    def factor(): return settings.Scales.TWO

    @triton.jit
    def scale(x, y):
        i = tl.arange(0, 64)
        tl.store(y + i, tl.load(x + i) * factor())
"""


def test_the_cache_the_clock_and_the_interpreter_hide_nothing(project, backend):
    launch = """
        def launch(self, dev, src0, output):
            from scaling import scale
            scale[(1,)](src0, output)
    """
    project.add_kernel("", launch).write("cases/demo/scaling.py", SCALING)
    slow_compiler = "triton.knobs.compilation.listener = lambda cache_hit, **_: cache_hit or time.sleep(SECONDS)"
    project.write(
        "cases/demo/settings.py",
        f"import time, triton\nSECONDS = 7\n{slow_compiler}\nclass Scales: TWO = triton.language.constexpr(2.0)\n",
    )
    project.environment["TRITON_INTERPRET"] = "true"
    assert project.run("--all", "--timeout", 6, backend=backend).code == 0
    for path in Path(os.environ["GOLDENKIT_CACHE"], "entries").glob("*/*/scale.*"):
        path.write_bytes(path.read_bytes()[:100])
    project.edit("cases/demo/settings.py", "= 7", "= 0")
    assert project.run(backend=backend).code == 0
    project.edit("cases/demo/settings.py", "2.0", "30.0")
    assert kinds(project.run(backend=backend).only) == ["mismatch"]
    project.edit("cases/demo/settings.py", "SECONDS = 0", "__import__('os').environ['TRITON_INTERPRET'] = '1'")
    assert "was defined with TRITON_INTERPRET set" in messages(project.run(backend=backend).only)
