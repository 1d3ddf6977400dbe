import re
import shlex
import sys
import tomllib
from importlib.util import find_spec

import pytest
from harness import ROOT, needs_gpu
from onboarding import MEETING, fake_cupy, fake_gpus, met, run_pytest
from packaging.requirements import Requirement

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
PIP = [sys.executable, "-m", "pip"]

without_cupy = pytest.mark.skipif(bool(find_spec("cupy")), reason="the real CuPy would be found")
needs_bindings = pytest.mark.skipif(not find_spec("cuda"), reason="needs cuda-bindings, from the sim extra")


def examine(project, *, compiler=False):
    """The outcome, and each subject's lines. Without a compiler it is much quicker."""
    if not compiler:
        project.environment["CXX"] = "no-such-compiler"
    outcome = project("doctor")
    blocks = re.finditer(r"(?m)^(ok|no)  (\w+) +(.*(?:\n {13}.*)*)", outcome.text)
    return outcome, {block[2]: f"{block[1]}: {block[3]}" for block in blocks}


def assert_installs(fix, extra):
    command = shlex.split(fix[fix.rindex(sys.executable) :])
    assert command[:4] == [*PIP, "install"]
    assert set(map(Requirement, command[4:])) == set(map(Requirement, EXTRAS[extra]))


@needs_gpu
def test_all_is_well_on_a_machine_with_a_gpu(project):
    outcome, said = examine(project, compiler=True)
    assert outcome.code == 0
    assert [text[:2] for text in said.values()] == ["ok"] * 10, outcome.text
    assert "takes cuda, and checks what passes there on sim too." in outcome.text


@needs_bindings
def test_one_working_backend_is_enough_and_a_broken_one_gives_its_error(project):
    fake_gpus(project, "AA")
    fake_cupy(project)
    project.environment["GOLDENKIT_CACHE"] = str(project.root / "cache")
    outcome, said = examine(project, compiler=True)
    assert outcome.code == 0
    assert list(said) == ["GPU", "driver", "CuPy", "NVRTC", "nvcc", "compiler", "cache", "cuda", "sim", "cpu"]
    assert said["GPU"] == "ok: 2 × Fake A, sm_90"
    assert said["cache"] == f"ok: {project.root / 'cache'}"
    assert said["sim"].startswith("ok"), said["sim"]
    assert said["cpu"].startswith("ok")
    assert said["cuda"].startswith("no")
    assert "libcudart.so is missing" in said["cuda"]
    assert "takes cuda, and checks what passes there on sim too. Until that works, give --backend sim." in outcome.text
    assert not list(project.root.glob("cache/entries/.*.partial"))
    # It keeps the backend that it built, but proves the compiler again.
    examine(project, compiler=True)
    built = sorted(re.match("[a-z]+", path.name)[0] for path in project.root.glob("cache/entries/*/*.so"))
    assert built == ["engine", "kernel", "kernel", "runtime"]


def test_a_compiler_that_only_tells_its_version_does_not_work(project):
    fake_gpus(project, "")
    project.write("c++", '#!/bin/sh\n[ "$1" = --version ] && echo "c++ 1.0" || { echo "no cc1plus" >&2; exit 1; }\n')
    (project.root / "c++").chmod(0o755)
    project.environment["CXX"] = str(project.root / "c++")
    outcome, said = examine(project, compiler=True)
    assert outcome.code == 2
    assert said["compiler"].startswith("ok")
    assert "no cc1plus" in said["cpu"]


def test_with_nothing_each_lack_has_its_fix(project):
    fake_gpus(project, "")
    project.write("file", "")
    project.environment |= {
        "CUDA_VISIBLE_DEVICES": "",
        "GOLDENKIT_CACHE": str(project.root / "file/cache"),
        "TMPDIR": str(project.root),
    }
    outcome, said = examine(project)
    assert outcome.code == 2
    assert "No backend works" in outcome.text
    assert "fix: unset CUDA_VISIBLE_DEVICES" in said["GPU"]
    assert "apt install g++" in said["compiler"]
    assert "Set GOLDENKIT_CACHE" in said["cache"]


@without_cupy
@pytest.mark.parametrize(("capability", "extra"), [(90, "cuda13"), (70, "cuda12")])
def test_the_fix_for_cupy_suits_the_gpu(project, capability, extra):
    fake_gpus(project, capability=capability)
    _, said = examine(project)
    assert_installs(said["CuPy"], extra)


def test_an_old_driver_is_named(project):
    fake_gpus(project, cuda=11040)
    _, said = examine(project)
    assert "up to 11.4" in said["driver"]
    assert "fix: install NVIDIA driver 525 or later" in said["driver"]


@without_cupy
@pytest.mark.parametrize(
    ("packages", "cause"), [(["cupy-cuda13x"], "too new"), (["cupy-cuda12x", "cupy-cuda13x"], "overwrite each other")]
)
def test_the_wrong_cupy_is_removed_first(project, packages, cause):
    fake_gpus(project, cuda=12040)
    fake_cupy(project, *packages)
    _, said = examine(project)
    assert cause in said["CuPy"]
    assert f"{shlex.join([*PIP, 'uninstall', '-y', *packages])} && " in said["CuPy"]
    assert_installs(said["CuPy"], "cuda12")


@needs_bindings
@pytest.mark.parametrize(("models", "visible", "taken"), [("ABA", None, ["0", "2"]), ("AA", "5, 3", ["3", "5"])])
def test_run_gives_each_gpu_of_the_first_model_one_worker(project, models, visible, taken):
    fake_gpus(project, models)
    fake_cupy(project)
    project.environment |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    project.add_suite("{f'n{n}': Meeting(n) for n in range(1, 6)}", code=MEETING).run(backend="auto")
    assert met(project) == taken


@needs_bindings
def test_the_workers_of_pytest_xdist_take_the_gpus_in_turn(project):
    fake_gpus(project, "AA")
    fake_cupy(project)
    project.add_suite("{'a': Meeting(1), 'b': Meeting(2)}", code=MEETING)
    run_pytest(project, "--goldenkit", "-n2", plugins=["xdist.plugin"])
    assert met(project) == ["0", "1"]


@pytest.mark.parametrize(
    ("requires", "skipped"),
    [("sm_100f", False), ("sm_100a", True), ("sm_90f", True), ("sm_90", False), ("sm_120", True)],
)
def test_requires_knows_families_of_gpus(project, requires, skipped):
    fake_gpus(project, capability=103)
    fake_cupy(project, "cupy-cuda13x")
    case = project.add_suite(code=f"Double.requires = {requires!r}").run(backend="cuda").only
    assert (case["status"] == "skip") == skipped
