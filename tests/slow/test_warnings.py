"""Our C++ builds without a warning."""

import shutil
import subprocess

import pytest
from harness import ROOT

BACKENDS = ROOT / "goldenkit/backends"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("folder", ["cpu/runtime", "sim/interpreter"])
def test_with_warnings_as_errors(compiler, folder):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = ["-std=c++17", "-fsyntax-only", "-fopenmp-simd", "-Wall", "-Wextra", "-Werror", f"-I{BACKENDS}/cpu/include"]
    flags += ["-march=native"] * (compiler == "g++")  # some code is for wider vectors only
    built = subprocess.run([compiler, *flags, *BACKENDS.glob(f"{folder}/*.cpp")], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
