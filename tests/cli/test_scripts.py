"""scripts/goldenkit in a copy of the checkout, with stand-ins for nvidia-smi and for a Python that installs."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT

from goldenkit import __version__

# It is also its own virtual environment.
PYTHON = """\
#!/bin/sh
case "$*" in
"-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
"-m pip install "*) for last; do :; done; echo "$last" >>"$INSTALLS"; exit "${PIP_STATUS:-0}" ;;
"-P -m goldenkit "*) shift 3; printf '<%s>' "$@"; exit 1 ;;
esac
"""


class Checkout:
    def __init__(self, scratch):
        self.root, self.bin, self.log = scratch / "a checkout", scratch / "bin", scratch / "installs"
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        shutil.copy(ROOT / "pyproject.toml", self.root)
        self.bin.mkdir()
        self.log.touch()
        self.program("python3", PYTHON)
        self.program("nvidia-smi", "#!/bin/sh\nexit 9\n")

    def program(self, name, text):
        (self.bin / name).write_text(text)
        (self.bin / name).chmod(0o755)

    def start(self, *arguments, **variables):
        environment = {"PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}", "INSTALLS": str(self.log), **variables}
        command = [self.root / "scripts/goldenkit", *arguments]
        return subprocess.Popen(
            command, cwd=self.bin, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def __call__(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        return *process.communicate(timeout=60), process.returncode

    @property
    def installs(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize(
    ("banner", "capabilities", "installed"),
    [
        ("| NVIDIA-SMI 580.65.06   Driver Version: 580.65.06   CUDA Version: 13.0 |", "9.0", ".[cuda13]"),
        ("| NVIDIA-SMI 610.43   KMD Version: 610.43   CUDA UMD Version: 13.3 |", "10.0 7.5", ".[cuda13]"),
        ("| NVIDIA-SMI 700.1   Driver Version: 700.1   CUDA Version: 14.0 |", "[N/A]", ".[cuda13]"),
        ("| NVIDIA-SMI 580.65.06   Driver Version: 580.65.06   CUDA Version: 13.0 |", "12.0 7.0", ".[cuda12]"),
        ("| NVIDIA-SMI 550.54.15   Driver Version: 550.54.15   CUDA Version: 12.4 |", "9.0", ".[cuda12]"),
        ("| NVIDIA-SMI 470.82.01   Driver Version: 470.82.01   CUDA Version: 11.4 |", "8.0", ".[sim]"),
        ("| NVIDIA-SMI 550.54.15   Driver Version: 550.54.15   CUDA Version: N/A |", "9.0", ".[sim]"),
        ("NVIDIA-SMI has failed", "", ".[sim]"),
    ],
)
def test_the_extra_suits_the_driver_and_the_oldest_gpu(checkout, banner, capabilities, installed):
    checkout.program("nvidia-smi", f'#!/bin/sh\n[ $# = 0 ] && echo "{banner}" || printf "%s\\n" {capabilities}\n')
    checkout()
    assert checkout.installs == [installed]


def test_arguments_output_and_exit_code_are_goldenkits_own(checkout):
    printed, remarks, code = checkout("run", "two words", "*")
    assert (printed, code) == ("<run><two words><*>", 1)
    assert "Setting up" in remarks


def test_it_installs_once_and_again_when_the_dependencies_change(checkout):
    for process in [checkout.start(), checkout.start()]:
        process.communicate(timeout=60)
    assert checkout()[1] == ""
    assert len(checkout.installs) == 1
    with (checkout.root / "pyproject.toml").open("a") as file:
        file.write("# changed\n")
    checkout()
    assert len(checkout.installs) == 2


def test_a_failed_install_is_one_error_and_is_tried_again(checkout):
    printed, remarks, code = checkout(PIP_STATUS="1")
    assert (printed, code) == ("", 2)
    assert "set GOLDENKIT_PYTHON" in remarks
    checkout()
    assert len(checkout.installs) == 2


def test_too_old_a_python_is_named(checkout):
    for name in ("python3", "python3.11", "python3.12", "python3.13", "python3.14"):
        checkout.program(name, "#!/bin/sh\nexit 1\n")
    _, remarks, code = checkout()
    assert code == 2
    assert "needs Python 3.11 or later" in remarks


def test_a_given_python_runs_the_checkout_and_installs_nothing(checkout):
    (checkout.root / "goldenkit").symlink_to(ROOT / "goldenkit")
    printed, _, code = checkout("--version", GOLDENKIT_PYTHON=sys.executable, PYTHONPATH=os.pathsep.join(sys.path[1:]))
    assert (printed, code) == (f"goldenkit, version {__version__}\n", 0)
    assert not (checkout.root / ".venv").exists()


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck on PATH")
def test_shellcheck_accepts_the_scripts():
    scripts = [path for path in (*ROOT.glob("scripts/*"), *ROOT.glob(".ci/run")) if path.is_file()]
    done = subprocess.run(["shellcheck", "-x", *scripts], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
