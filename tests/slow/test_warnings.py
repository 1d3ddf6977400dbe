"""Our C++ builds without a warning."""

import shutil
import subprocess

import pytest
from harness import ROOT

from goldenkit.sim.engine.library import PRECOMPILED

PACKAGE = ROOT / "goldenkit"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("folder", ["cpu/runtime", "sim/engine"])
def test_with_warnings_as_errors(compiler, folder, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = [
        "-std=c++17",
        "-fopenmp-simd",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{PACKAGE}/cpu/include",
        f"-I{PACKAGE}/{folder}",
    ]
    flags += ["-march=native"] * (compiler == "g++")  # some code is for wider vectors only
    if folder == "sim/engine":
        (common := tmp_path / "common.h").write_text(PRECOMPILED)
        subprocess.run([compiler, *flags, "-x", "c++-header", common, "-o", f"{common}.gch"], check=True)
        flags += ["-include", common]
    flags.append("-fsyntax-only")
    built = subprocess.run([compiler, *flags, *PACKAGE.glob(f"{folder}/**/*.cpp")], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
