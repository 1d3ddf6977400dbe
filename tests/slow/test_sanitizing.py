"""Which cases share a process of compute-sanitizer, and which get its reports. A script stands in for the tool."""

import json
import os
import subprocess
import sys

from harness import ROOT, kinds

# It logs what launches write to $REPORTS, and counts its own starts.
TOOL = f"""\
#!/bin/sh
tool=$2
while [ "$1" != --log-file ]; do shift; done
log=$2 && shift 2
echo $tool >> starts
TOOL=$tool REPORTS=$log "$@"
[ -s "$log" ] || cp {ROOT}/tests/support/sanitizer_logs/clean_$tool.txt "$log"
"""
SUITE = f"""\
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import goldenkit as gk

seen = []


@dataclass(frozen=True)
class Copy:
    fault: str = ""

    def inputs(self, rng):
        return {{"x": np.arange(8)}}

    def golden(self, x):
        return x

    def launch(self, dev, x, output):
        fault = self.fault if os.environ.get("TOOL") == "racecheck" else ""
        if fault == "race" or (fault == "race in company" and seen):
            report = Path("{ROOT}/tests/support/sanitizer_logs/missing_barrier.txt").read_text()
            Path(os.environ["REPORTS"]).write_text(report)
        output.array[:] = x.array + (fault == "wrong in company" and bool(seen))
        seen.append(self)


suite = gk.Suite("Demo", {{"a": Copy(), "b": Copy(os.environ["FAULT"]), "c": Copy()}})
"""
AS_IF_A_GPU = """\
from goldenkit.backends import BACKENDS
from goldenkit.cli.main import main

BACKENDS["cpu"].is_gpu = True
main()
"""


def sanitized(project, fault):
    project.write("cases/demo/suite.py", SUITE)
    project.write("bin/compute-sanitizer", TOOL)
    (project.root / "bin/compute-sanitizer").chmod(0o755)
    path = f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}"
    words = ("run", "--all", "--sanitize", "--backend", "cpu", "--jobs", "1", "--json", "report.json")
    environment = {**project.environment, "PATH": path, "FAULT": fault}
    subprocess.run([sys.executable, "-c", AS_IF_A_GPU, *words], cwd=project.root, env=environment, check=False)
    cases = json.loads((project.root / "report.json").read_text())["cases"]
    return [(case["status"], *kinds(case)) for case in cases], (project.root / "starts").read_text().split()


def test_clean_cases_share_a_process_and_a_report_goes_to_its_own_case(project):
    verdicts, starts = sanitized(project, "race")
    assert verdicts == [("pass",), ("fail", "race"), ("pass",)]
    assert starts == ["memcheck", *["racecheck"] * 4]


def test_a_report_that_no_case_gets_alone_is_no_pass(project):
    assert sanitized(project, "race in company")[0] == [("error", "nondeterministic")] * 3


def test_a_wrong_result_in_the_shared_process_fails_its_own_case(project):
    assert sanitized(project, "wrong in company")[0] == [("pass",), ("fail", "mismatch"), ("pass",)]
