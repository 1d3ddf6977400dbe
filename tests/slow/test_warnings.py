"""Our C++ builds without a warning."""

import shutil
import subprocess

import pytest
from harness import ROOT

from goldenkit.compile.toolkit.folder import toolkit_folder
from goldenkit.compile.toolkit.pytorch import refused_methods, torch_folder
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


def test_pytorchs_device_and_the_toolkit_with_warnings_as_errors(tmp_path):
    if not (torch := torch_folder()):
        pytest.skip("PyTorch is not installed")
    (tmp_path / "refused.h").write_text(refused_methods(torch))
    (tmp_path / "forwarded.h").write_text('FORWARD(0, "cudaMalloc")')
    # One file that includes the device's four reads PyTorch's headers only once.
    device = tmp_path / "device.cpp"
    device.write_text("".join(f'#include "{path}"\n' for path in PACKAGE.glob("attach/pytorch/device/*.cpp")))
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{PACKAGE}/compile/bridge"]
    flags += [f"-isystem{folder}" for folder in (torch / "include", toolkit_folder() / "include", tmp_path)]
    files = [device, *PACKAGE.glob("attach/pytorch/*.cpp"), *PACKAGE.glob("compile/toolkit/native/*.cpp")]
    built = subprocess.run(["g++", *flags, *files], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, ""), built.stderr
