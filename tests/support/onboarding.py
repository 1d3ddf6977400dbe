"""What the tests of doctor, of several GPUs and of the pytest plugin share."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from harness import Outcome

from goldenkit.compile.host_compiler import find_toolchain

# An operation whose golden() ends only once two processes are in it. Each leaves its GPU in met/PID.
MEETING = """
    import os, pathlib, time

    class Meeting(Double):
        def golden(self, src0):
            pathlib.Path("met").mkdir(exist_ok=True)
            pathlib.Path("met", str(os.getpid())).write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
            deadline = time.monotonic() + 120
            while len(os.listdir("met")) < 2:
                assert time.monotonic() < deadline, "no second process came"
                time.sleep(0.01)
            return 2 * src0
"""


def met(project):
    return sorted(path.read_text() for path in (project.root / "met").iterdir())


def run_pytest(project, *arguments, plugins=()):
    """With no plugins but these, and by -p, which also works where goldenkit is not installed."""
    environment = {name: value for name, value in project.environment.items() if not name.startswith("PYTEST_")}
    names = [f"-p{name}" for name in ("goldenkit.cli.pytest_plugin", *plugins)]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--strict-markers", *names, *arguments],
        cwd=project.root,
        env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )
    assert "Traceback" not in done.stdout, done.stdout
    return Outcome(done.returncode, done.stdout)


@cache
def _driver_folder():
    folder = tempfile.mkdtemp(dir=Path(os.environ["GOLDENKIT_CACHE"]).parent)
    source = Path(__file__).with_name("fake_libcuda.cpp")
    subprocess.run([*find_toolchain().command, "-shared", "-fPIC", source, "-o", f"{folder}/libcuda.so.1"], check=True)
    return folder


def fake_gpus(project, models="A", *, cuda=13000, capability=90):
    project.environment.pop("CUDA_VISIBLE_DEVICES", None)
    project.environment |= {
        "LD_LIBRARY_PATH": _driver_folder(),
        "FAKE_GPUS": models,
        "FAKE_CUDA": str(cuda),
        "FAKE_CAPABILITY": str(capability),
    }


def fake_cupy(project, *packages):
    """One that is installed, but does not import."""
    project.write("site/cupy/__init__.py", "raise ImportError('libcudart.so is missing')")
    for package in packages:
        folder = f"site/{package.replace('-', '_')}-14.0.dist-info"
        project.write(f"{folder}/METADATA", f"Name: {package}\nVersion: 14.0\n")
        project.write(f"{folder}/top_level.txt", "cupy\n")
    project.environment["PYTHONPATH"] = f"{project.root / 'site'}{os.pathsep}{project.environment['PYTHONPATH']}"
