"""The engine gives the same verdicts when clang builds it, and under the address and undefined-behaviour sanitizers."""

import shutil
import subprocess

import pytest
from harness import TEST_CASES, messages

# Launchers are left out, since CXX would build their host code too.
TWINS = ("Races", "Asynchrony.*_bug", "Card.overtaken*", "Card.uncleared*", "Card.deep*", "Card.erased*", "Card.frag*")


def require_right_verdicts(project):
    outcome = project.run(*TWINS, "--cases", TEST_CASES, "--jobs", 1)
    assert "Sanitizer" not in outcome.text
    assert "runtime error" not in outcome.text
    wrong = {
        name: messages(case)
        for name, case in outcome.cases.items()
        if case["status"] != ("pass" if name.endswith("_ok") else "fail")
    }
    assert wrong == {}
    return outcome


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_with_clang(project):
    project.environment["CXX"] = "clang++"
    assert "clang" in require_right_verdicts(project).report["device"]


def test_with_sanitizers(project):
    # Python is built without them, so their runtime must be loaded first, and with it the library that throws.
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    project.environment |= {
        "CXX": "g++ -fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:handle_segv=0",
    }
    require_right_verdicts(project)
