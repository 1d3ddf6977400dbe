"""C++ programs that are built and run under `goldenkit exec`, by Make and by CMake."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, Project, kinds, messages, needs_gpu

from goldenkit.compile.toolkit.command_line import CommandLine
from goldenkit.compile.toolkit.folder import real_home, real_nvcc
from goldenkit.compile.toolkit.targets import chosen_target
from goldenkit.core.errors import UnsupportedError

PROJECTS = ROOT / "tests/projects"
RIGHT = re.findall(r'"(\w+_ok)"', (PROJECTS / "programs/scenes.cu").read_text())


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(shutil.copytree(PROJECTS / "programs", tmp_path_factory.mktemp("exec") / "with space"))
    outcome = project.execute("make")
    assert outcome.code == 0, outcome.text
    return project


def line_of(text):
    source = (PROJECTS / "programs/scenes.cu").read_text()
    return f"scenes.cu:{source[: source.index(text)].count(chr(10)) + 1}"


def test_right_programs_pass_with_their_own_output(built):
    outcome = built.execute("sh", "-ec", "; ".join(f"./scenes {name}" for name in RIGHT))
    assert (outcome.code, outcome.text.count("PASSED")) == (0, len(RIGHT)), outcome.text
    assert [case["status"] for case in outcome.cases.values()] == ["pass"] * (len(RIGHT) - 1)  # one launches nothing
    assert "first\nfrom the card\nPASSED" in outcome.text


@needs_gpu
def test_they_pass_on_a_gpu_too(tmp_path):
    command = [shutil.which("nvcc"), "-arch=native", PROJECTS / "programs/scenes.cu", "-lcublas", "-lcuda"]
    subprocess.run(command, cwd=tmp_path, check=True)
    ran = {name: subprocess.run([tmp_path / "a.out", name], capture_output=True, timeout=20) for name in RIGHT}
    assert {name: each.stdout for name, each in ran.items() if each.returncode} == {}


@pytest.mark.parametrize(
    ("scene", "code", "kind", "words"),
    [
        ("overrun", 1, "out-of-bounds", line_of("x[threadIdx.x] += amount")),
        ("local", 1, "out-of-bounds", line_of("own[at] = 1")),
        ("barrier", 1, "race", line_of("= tile[N - 1")),
        ("graph_race", 3, "race", "branch 2 of a graph"),
        ("graph_unjoined", 3, "launch", "never waited for accumulate"),
        ("unwritten", 7, "unwritten", f"count_up at {line_of('void count_up')} left byte 128"),
        ("dereference", 139, "crash", "which is device memory"),
        ("cublas", 7, "unsupported", "calls cublasCreate"),
        ("driver", 7, "unsupported", "calls cuInit, and the sim backend has no driver API"),
    ],
)
def test_a_fault_fails_and_the_program_keeps_its_exit_code(built, scene, code, kind, words):
    outcome = built.execute("./scenes", scene)
    assert (outcome.code, kinds(outcome.only)[0]) == (code, kind), outcome.text
    assert words in messages(outcome.only)


def test_a_copy_that_nobody_waits_for_has_not_happened(built):
    assert built.execute("./scenes", "pinned").code == 7


def test_a_program_past_the_budget_is_skipped(built):
    outcome = built.execute("--budget", 1, "./scenes", "slow")
    assert (outcome.code, outcome.only["status"]) == (2, "skip")
    assert "would not end in time" in outcome.text


def test_it_runs_only_under_exec(built):
    ran = subprocess.run([built.root / "scenes", "pool_ok"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "was built under `goldenkit exec`" in ran.stderr


def test_a_build_for_a_card_is_refused_also_as_a_child(project):
    project.write("k.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }")
    subprocess.run([real_nvcc().path, "k.cu", f"-L{real_home()}/lib"], cwd=project.root, check=True)
    outcome = project.execute("sh", "-c", "./a.out; exit $?")
    assert (outcome.code, outcome.text.count("was built for a GPU")) == (2, 1)


def test_a_program_in_c_that_names_a_toolkit_which_is_not_there(project):
    project.write(
        "main.c", "#include <cuda_runtime_api.h>\nint main() { int n; cudaGetDeviceCount(&n); return 4 + n; }"
    )
    outcome = project.execute("sh", "-c", "gcc -Icuda/include main.c -Lcuda/lib64 -lcudart -ldl && ./a.out")
    assert outcome.code == 5, outcome.text


def test_a_cached_object_follows_its_headers(project):
    project.write("k.cu", '#include "n.h"\nint main() { return N; }')
    project.write("second/n.h", "#define N 3")
    project.write("flags", "-Ifirst -I second -c")
    command = ("sh", "-c", "nvcc --options-file flags k.cu -o k.o && nvcc k.o && ./a.out")
    assert project.execute(*command).code == 3
    first = (project.root / "k.o").read_bytes()
    assert project.execute(*command).code == 3
    assert (project.root / "k.o").read_bytes() == first  # nvcc itself would have put its process's number in it
    project.write("first/n.h", "#define N 4")
    assert project.execute(*command).code == 4


@pytest.mark.skipif(not (shutil.which("cmake") and Path("/usr/include/gtest").is_dir()), reason="needs CMake and gtest")
def test_cmake_with_relocatable_code_and_gtest(tmp_path):
    project = Project(shutil.copytree(PROJECTS / "cmake", tmp_path / "scaling"))
    steps = "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure"
    outcome = project.execute("--budget", 1, "sh", "-c", steps)
    verdicts = {name.split()[0]: case["status"] for name, case in outcome.cases.items()}
    expected = {"checks::Scale.Overruns": "fail", "checks::Scale.IsLarge": "skip", "checks::Scale.IsRight": "pass"}
    assert verdicts == expected, outcome.text
    for words in ("FAILED  ] Scale.Overruns", "SKIPPED ] Scale.IsLarge", "OK ] Scale.IsRight", "kernels.cu:6"):
        assert words in outcome.text
    assert "was not checked" not in outcome.text


@pytest.mark.parametrize(
    ("options", "target"),
    [
        ("-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -arch=sm_120", "sm_90"),
        ("--generate-code=arch=compute_90a,code=[sm_90a] -gencode arch=compute_90,code=compute_90", "sm_90a"),
        ("-gencode arch=compute_89,code=sm_89 -gencode arch=compute_80,code=[sm_80,compute_80]", "sm_80"),
        ("--gpu-architecture native", "sm_90"),
        ("-O3", None),
    ],
)
def test_the_code_that_an_h100_would_run(options, target):
    assert chosen_target(CommandLine.parse(options.split()).words) == target


def test_a_build_for_newer_cards_alone_is_refused():
    with pytest.raises(UnsupportedError, match="Add sm_90"):
        chosen_target(["-arch=sm_100a"])
