"""The docs' examples run, their commands exist, and their links lead somewhere.

A fenced block with a file name after its language is written to that file; one marked `tested` is run.
"""

import doctest
import re
import shlex
import subprocess
import sys

import click
import pytest
from harness import ROOT

from goldenkit.cli.main import goldenkit

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_files(project, page):
    for _, name, text in blocks(page):
        if "." in name:
            project.write(name, text)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if "```sh tested" in page.read_text()])
def test_the_examples_run(project, page):
    write_files(project, page)
    for line in "".join(text for _, name, text in blocks(page) if name == "tested").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "python":
            subprocess.run([sys.executable, *words], cwd=project.root, check=True)
        else:
            outcome = project(*words)
            assert (program, outcome.code) == ("goldenkit", 0), outcome.text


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
            assert set(re.findall(r"(?<!\S)--[a-z-]+", rest)) <= options, (name, rest)
        else:
            assert f"`goldenkit {name}" not in text
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
