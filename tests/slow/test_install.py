"""Installs goldenkit into empty environments, and uses it there as a new user would."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import ROOT

from goldenkit import __version__

needs_index = pytest.mark.skipif("GOLDENKIT_PYTHON" in os.environ, reason="GOLDENKIT_PYTHON means an offline machine")
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def call(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PYTEST_"))}
    done = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The package as it is now, whether committed or not, less whatever git ignores."""
    root = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "goldenkit", root / "goldenkit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", ".gitattributes"):
        shutil.copy(ROOT / name, root)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "-A"), (*author, "commit", "-m", "all")):
        call("git", *command, cwd=root)
    return root


@pytest.fixture(scope="module")
def wheel(repository):
    call(*PIP, "wheel", "--no-deps", "--wheel-dir", repository / "dist", repository)
    (built,) = (repository / "dist").iterdir()
    return built


def start_a_project(folder, *requirements):
    """Returns the environment's programs."""
    programs = folder / ".venv/bin"
    call(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    call(*PIP, "--python", programs / "python", "install", "--no-compile", *requirements)
    assert call(programs / "goldenkit", "--version") == f"goldenkit, version {__version__}\n"
    call(programs / "goldenkit", "new", "demo", cwd=folder)
    assert "3 passed" in call(programs / "goldenkit", "run", "--all", "--jobs", "1", "--html", "a.html", cwd=folder)
    return programs


def record_a_program(programs, folder):
    """Lends the environment this one's PyTorch and NVIDIA libraries, which would take minutes to install."""
    if not (torch := find_spec("torch")):
        return
    (packages,) = programs.parent.glob("lib/*/site-packages")
    (packages / "lent.pth").write_text(str(ours := Path(torch.origin).parents[1]))
    (packages / "nvidia").symlink_to(ours / "nvidia")  # these are sought in the environment itself
    (folder / "mylib.py").write_text("def twice(x):\n    return 2 * x\n")
    (folder / "model.py").write_text(
        "import goldenkit, mylib, torch\nmylib.twice(torch.randn(5, device='cuda'))\nprint(goldenkit.__file__)\n"
    )
    goldenkit, model = programs / "goldenkit", (programs / "python", "model.py")
    assert call(goldenkit, "exec", *model, cwd=folder).startswith(str(packages))
    call(goldenkit, "record", "mylib:twice", *model, cwd=folder)
    assert "unchanged" in call(goldenkit, "gen", "twice", "--backend", "sim", cwd=folder)
    assert "1 passed" in call(goldenkit, "run", "twice", "--backend", "sim", cwd=folder)


@needs_index
def test_the_wheel_holds_every_file_of_the_package_and_no_other(repository, wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert "goldenkit/py.typed" in packed
    assert packed == {str(path.relative_to(repository)) for path in repository.glob("goldenkit/**/*") if path.is_file()}


@needs_index
def test_the_wheel_works_in_an_empty_environment(wheel, tmp_path):
    programs = start_a_project(tmp_path, wheel)
    # Completing a command's name loads every command, and so every dependency.
    words = {"_GOLDENKIT_COMPLETE": "bash_complete", "COMP_WORDS": "goldenkit ", "COMP_CWORD": "1"}
    assert "plain,sweep" in call(programs / "goldenkit", **words)
    # The README's setting, without its extra.
    (tmp_path / "pyproject.toml").write_text('[tool.goldenkit]\nbackends = ["cuda", "sim"]\n')
    said = call(programs / "goldenkit", "doctor", cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert re.search(r"fix: for sim: \S+ -m pip install 'cuda-bindings", said)
    assert "takes sim. Until that works, give --backend cpu." in said
    record_a_program(programs, tmp_path)


@needs_index
def test_a_git_url_works_in_an_empty_environment_and_brings_the_pytest_plugin(repository, tmp_path):
    programs = start_a_project(tmp_path, f"git+{repository.as_uri()}", "pytest")
    assert "3 passed" in call(programs / "pytest", "--goldenkit", cwd=tmp_path)
    record_a_program(programs, tmp_path)


@needs_index
def test_the_oldest_versions_that_are_allowed_work(wheel, tmp_path):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [re.sub(r">=([\d.]+).*", r"==\1", dependency) for dependency in dependencies]
    assert all("==" in requirement for requirement in oldest)
    programs = start_a_project(tmp_path, wheel, *oldest)
    for words in ("diff golden", "show demo.half_partial_block", "sweep --all --examples 3", "audit --all"):
        call(programs / "goldenkit", *words.split(), cwd=tmp_path)
    call(programs / "goldenkit", "audit", "demo.float_partial_block", "--mutate", "--limit", "2", cwd=tmp_path)
    for version in ("7.4.0", "8.3.0"):
        call(*PIP, "--python", programs / "python", "install", "--no-compile", f"pytest=={version}")
        assert "3 passed" in call(programs / "pytest", "--goldenkit", cwd=tmp_path)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("run De", ["Demo", "Demo.big", "Demo.small"]),
        ("run --tag s", ["slow"]),
        ("run --cases nowhere De", []),
    ],
)
def test_bash_completes_cases_and_tags(project, typed, offered):
    project.add_suite("{'small': Double(1), 'big': Double(9)}", code="print('plain,noise')\nDouble.tags = ['slow']\n")
    project.write("bin/goldenkit", f'#!/bin/sh\nexec "{sys.executable}" -m goldenkit "$@"\n')
    (project.root / "bin/goldenkit").chmod(0o755)
    script = f"""
        PATH=$PWD/bin:$PATH
        eval "$(_GOLDENKIT_COMPLETE=bash_source goldenkit)"
        COMP_WORDS=(goldenkit {typed}) COMP_CWORD={len(typed.split())}
        _goldenkit_completion goldenkit
        echo "${{COMPREPLY[@]}}"
    """
    assert call("bash", "-c", script, cwd=project.root, PYTHONPATH=project.environment["PYTHONPATH"]).split() == offered


def test_nothing_tells_anyone_to_install_goldenkit_by_name():
    """It is on no index, where the name could be a stranger's. `goldenkit[extra] @ URL` asks no index for it."""
    by_name = re.compile(r"""(?:pipx?|uv|tool) (?:install|add)(?: [^`\n&;]*)? ["']?goldenkit(?![\w/-]|(\[.*\])? @)""")
    assert by_name.search("pip install -U 'goldenkit[cuda13]'")
    paths = [path for top in ("docs", "goldenkit", "scripts", ".ci") for path in (ROOT / top).rglob("*")]
    texts = {path: path.read_text(errors="replace") for path in (*paths, *ROOT.glob("*.md")) if path.is_file()}
    assert not [(path, found[0]) for path, text in texts.items() if (found := by_name.search(text))]
