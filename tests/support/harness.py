"""Runs the real command line in a folder of real files."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from goldenkit.backends import choose_backend
from goldenkit.core.dtypes import TABLE

ROOT = Path(__file__).parents[2]
TEST_CASES = ROOT / "tests/cases"
COMMAND = (sys.executable, "-m", "goldenkit")

# Those that the installed ml_dtypes has.
DTYPES = {name: row for name, row in TABLE.items() if hasattr(np, name) or hasattr(ml_dtypes, name)}

DOUBLE_KERNEL = """\
__global__ void twice(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * in[i];
}
"""
DOUBLE_SUITE = """\
from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class Double:
    n: int

    def inputs(self, rng):
        return {"src0": rng.uniform(-1, 1, self.n).astype(np.float32)}

    def golden(self, src0):
        return 2 * src0

    def launch(self, dev, src0, output):
        dev.kernel("kernel.cu", "twice")(-(-self.n // 64), 64, (src0, output, self.n))


"""


@cache
def gpu_missing():
    return choose_backend("auto").reason


needs_gpu = pytest.mark.skipif(bool(gpu_missing()), reason=gpu_missing())


@dataclass
class Outcome:
    code: int
    text: str
    report: dict | None = None

    @property
    def cases(self):
        return {case["id"]: case for case in self.report["cases"]}

    @property
    def only(self):
        (case,) = self.report["cases"]
        return case


def kinds(case):
    return [finding["kind"] for finding in case["findings"]]


def messages(case):
    return "\n".join(finding["message"] for finding in case["findings"])


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Project:
    def __init__(self, root):
        self.root, self.golden = root, root / "golden"
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("FORCE_COLOR", "GOLDENKIT_COMMAND")
        }
        self.environment = {**inherited, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path[1:]])}

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(textwrap.dedent(text))

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        (self.root / path).write_text(text.replace(old, new))

    def add_suite(self, cases='{"small": Double(100)}', *, code="", name="Demo", kernel=DOUBLE_KERNEL):
        """A suite around `Double`. `code` may define more operations."""
        folder = f"cases/{name.lower()}"
        self.write(
            f"{folder}/suite.py", f"{DOUBLE_SUITE}{textwrap.dedent(code)}\nsuite = gk.Suite({name!r}, {cases})\n"
        )
        self.write(f"{folder}/kernel.cu", kernel)
        return self

    def add_kernel(self, kernel, methods="pass"):
        """A suite of one case, Demo.a, that launches `twice` on 64 elements. `methods` replace those of Double."""
        body = textwrap.indent(textwrap.dedent(methods).strip(), "    ")
        return self.add_suite('{"a": Op(64)}', code=f"class Op(Double):\n{body}\n", kernel=kernel)

    def copy_suite(self, source):
        shutil.copytree(source, self.root / "cases" / source.name)
        return self

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.root, env=self.environment, **options)

    def __call__(self, *arguments, **options):
        process = self.start(*arguments, **options)
        text, _ = process.communicate(timeout=900)
        assert "Traceback" not in text, text
        return Outcome(process.returncode, text)

    def run(self, *arguments, backend="sim", **options):
        report = self.root / "report.json"
        outcome = self("run", *(arguments or ["--all"]), "--backend", backend, "--json", report, **options)
        outcome.report = json.loads(report.read_text()) if report.exists() else None
        return outcome

    def execute(self, *command):
        """Runs `goldenkit exec`. The command's own output may well have a traceback."""
        report = self.root / "report.json"
        report.unlink(missing_ok=True)
        process = self.start("exec", "--json", report, *command)
        text, _ = process.communicate(timeout=900)
        return Outcome(process.returncode, text, json.loads(report.read_text()) if report.exists() else None)
