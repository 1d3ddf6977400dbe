"""The docs' examples run, their commands exist, and their links lead somewhere.

A fenced block with a file name after its language is written to that file. Every line of a shell block is
run, and must succeed.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys

import click
import pytest
from harness import ROOT, Project, gpu_missing

from goldenkit.cli.group import goldenkit

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_files(project, page):
    for _, name, text in blocks(page):
        if "." in name:
            project.write(name, text)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


# What the pages that write no suite take for granted.
PRELUDE = """
    goldenkit new demo && goldenkit run --all --out tree && mkdir -p build/testcases
    cp -r tree/demo.half_partial_block build/testcases && rm build/testcases/*/*.json
    for name in monday tuesday sim; do python -m zipfile -c $name.zip tree; done
    cp tree/demo.float_whole_blocks/output.bin .
    python -c "import numpy as np; np.save('golden.npy', np.fromfile('output.bin', 'f4'))"
"""
# These are the subjects of test_scripts.py and test_install.py, or need fish.
RUN_ELSEWHERE = re.compile(r"scripts/|pip install|.*fish_source")


def run_in_a_shell(project, lines):
    for program, module in {"goldenkit": "-m goldenkit", "pytest": "-m pytest", "python": ""}.items():
        project.write(f"bin/{program}", f'#!/bin/sh\nexec "{sys.executable}" {module} "$@"\n')
        (project.root / "bin" / program).chmod(0o755)
    environment = {name: value for name, value in project.environment.items() if not name.startswith("PYTEST_")}
    environment |= {"PATH": f"{project.root}/bin:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary.md"}
    for line in lines:
        done = subprocess.run(["bash", "-ec", line], cwd=project.root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


@pytest.fixture(scope="module")
def after_prelude(tmp_path_factory):
    run_in_a_shell(project := Project(tmp_path_factory.mktemp("prelude")), [PRELUDE])
    return project.root


@each([page for page in PAGES if "```sh" in page.read_text()])
def test_the_commands_succeed(project, after_prelude, page):
    if page.name == "record.md":
        pytest.importorskip("torch")
    if page.name != "README.md":  # it starts from an empty folder
        shutil.copytree(after_prelude, project.root, dirs_exist_ok=True)
    write_files(project, page)
    if "import triton" in page.read_text():
        pytest.importorskip("torch"), pytest.importorskip("triton")
    lines = "".join(text for language, _, text in blocks(page) if language == "sh").splitlines()
    lines = [line for line in lines if not RUN_ELSEWHERE.match(line) and not (" bench " in line and gpu_missing())]
    run_in_a_shell(project, lines)


@each([page for page in PAGES if "```pycon" in page.read_text()])
def test_the_sessions_are_true(page):
    text = "\n".join(text for language, _, text in blocks(page) if language == "pycon")
    failed, tried = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0))
    assert tried
    assert not failed


def test_the_readmes_failure_is_real(project):
    write_files(project, ROOT / "docs/writing-cases.md")
    project.edit("cases/transpose/transpose.cu", "__syncthreads();", "")
    (shown,) = (text for language, _, text in blocks(ROOT / "README.md") if language == "text")
    assert " ".join(shown.split()) in " ".join(project("run", "Transpose.ragged", "--backend", "cpu").text.split())


@each(PAGES)
def test_commands_and_links_exist(page):
    text = page.read_text()
    for name, rest in re.findall(r"(?:^|`)(?:scripts/)?goldenkit ([a-z]+)\b([^`#\n]*)(?=`|#|$)", text, re.MULTILINE):
        if command := goldenkit.get_command(click.Context(goldenkit), name):
            options = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
            rest = re.split(r" (?:pip|pytest|sh|python|nvcc|make) ", rest)[0]  # another command's options follow
            assert set(re.findall(r"(?<!\S)--[a-z-]+", rest)) <= options, (name, rest)
        else:
            assert f"`goldenkit {name}" not in text
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", re.sub(r"(?s)```.*?```", "", text)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (target, anchor)
