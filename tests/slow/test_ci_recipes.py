"""Lints the recipes of docs/ci, and runs their commands in a git repository as the CI services would."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import COMMAND, ROOT, Project

yaml = pytest.importorskip("yaml", reason="needs PyYAML, from the dev extra")

RECIPES = ROOT / "docs/ci"
GIT = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"


def recipe(service):
    return yaml.safe_load((RECIPES / f"{service}.yml").read_text())


def succeeds(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_the_github_recipe():
    succeeds("actionlint", *RECIPES.glob("github*.yml"))


@pytest.mark.parametrize(("service", "schema"), [("github", "github-workflows"), ("gitlab", "gitlab-ci")])
def test_a_recipe_fits_its_services_schema(service, schema):
    pytest.importorskip("check_jsonschema", reason="needs check-jsonschema, from the dev extra")
    succeeds(sys.executable, "-m", "check_jsonschema", "--builtin-schema", schema, RECIPES / f"{service}.yml")


class Repository(Project):
    def __init__(self, scratch, backend="sim"):
        super().__init__(scratch / "repository")
        self.backend, self.summary, self.comment = backend, scratch / "summary.md", scratch / "comment.md"
        for folder in ("repository", "bin", "temp"):
            (scratch / folder).mkdir()
        (scratch / "bin/goldenkit").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
        (scratch / "bin/gh").write_text(
            f'#!/bin/sh\n[ "$1 $2 $4" = "pr comment --body-file" ] && cp "$5" {self.comment}\n'
        )
        for program in (scratch / "bin").iterdir():
            program.chmod(0o755)
        self.environment |= {
            "PATH": f"{scratch / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "RUNNER_TEMP": str(scratch / "temp"),
            "TMPDIR": str(scratch / "temp"),
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": "HEAD^",
        }
        assert self.shell("git init -q") == 0

    def shell(self, script, **variables):
        command = ["bash", "-ec", script.replace("--backend cuda", f"--backend {self.backend}")]
        return subprocess.run(command, cwd=self.root, env=self.environment | variables, check=False).returncode

    def commit(self):
        assert self.shell(f"git add -A && {GIT} commit -q --allow-empty -m change") == 0

    def jobs(self, service, *names, **variables):
        """The exit code of each step or job, installing aside. All share one folder, as if by artifacts."""
        if service == "github":
            steps = [step for name in names for step in recipe(service)["jobs"][name]["steps"]]
            scripts = [step["run"] for step in steps if "pip install" not in step.get("run", "pip install")]
            scripts = [f"[ ! -f results/changes.md ] || {{ {each} }}" if "gh pr" in each else each for each in scripts]
        else:
            scripts = ["\n".join(recipe(service)[name]["script"]) for name in names]
        return [self.shell(script, **variables) for script in scripts]

    def sim_jobs(self, service):
        return self.jobs(service, "sim", "changes")[:2]

    def junit_failures(self, job):
        report = ElementTree.parse(self.root / recipe("gitlab")[job]["artifacts"]["reports"]["junit"])
        return [case.get("name") for case in report.iter("testcase") if case.find("failure") is not None]


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_a_change_that_breaks_a_kernel_fails_and_is_called_new(service, tmp_path):
    repository = Repository(tmp_path).add_suite()
    repository.commit()
    repository.edit("cases/demo/kernel.cu", "2 * in", "3 * in")
    repository.commit()
    assert repository.sim_jobs(service) == [1, 1]
    assert "newly-failing" in (repository.root / "results/changes.html").read_text()
    assert (repository.root / "results/sim/Demo.small/output.bin").exists()
    if service == "github":
        assert "newly failing" in repository.summary.read_text().lower()
    else:
        assert repository.junit_failures("sim") == ["small"]


@pytest.mark.parametrize(
    ("service", "kept", "requires"),
    [("github", "nothing", None), ("gitlab", "manifests", None), ("gitlab", "all", "cuda")],
)
def test_a_change_that_bends_the_golden_to_a_broken_kernel_fails_until_accepted(service, kept, requires, tmp_path):
    cases = '{"small": Op(100), "other": Double(5)}'
    repository = Repository(tmp_path).add_suite(cases, code=f"class Op(Double):\n    requires = {requires!r}\n")
    repository.write(".gitignore", {"nothing": "golden", "manifests": "*.bin", "all": ""}[kept])
    repository.write("pyproject.toml", '[tool.goldenkit]\ncommit = "manifests"' * (kept == "manifests"))
    assert repository("gen", "--all").code == 0
    repository.commit()
    repository.edit("cases/demo/kernel.cu", "2 * in[i]", "(n > 5 ? 2.2f : 2) * in[i]")
    golden = "def golden(self, src0):\n        return gk.Expect(2.2 * src0, atol=0.5)\n\n    requires ="
    repository.edit("cases/demo/suite.py", "requires =", golden)
    assert repository("gen", "--all").code == 0
    repository.commit()
    assert repository.shell("git clean -qfdx") == 0
    assert repository.jobs(service, "changes")[0] == 1
    why = "## goldenkit diff: 1 golden moved beyond its old rule and 1 rule got looser"
    for file in (
        [repository.summary, repository.comment] if service == "github" else [repository.root / "results/changes.md"]
    ):
        assert file.read_text().startswith(f"{why}; 1 failed, 1 passed\n")
    assert service == "github" or repository.junit_failures("changes") == ["small"]
    assert repository.shell('rm -rf "${RUNNER_TEMP:?}"/* && git worktree prune') == 0
    assert repository.jobs(service, "changes", ACCEPT="--accept", CI_MERGE_REQUEST_LABELS="a,accept-goldens")[0] == 0
    assert (repository.root / "results/changes.md").read_text().startswith(f"{why} (accepted); ")


@pytest.mark.parametrize(("service", "base"), [("github", "empty"), ("gitlab", "broken")])
def test_a_good_change_passes_whatever_its_base(service, base, tmp_path):
    repository = Repository(tmp_path)
    if base == "broken":
        repository.add_suite('{"small": Double(100), "removed": Double(5)}')
        repository.edit("cases/demo/kernel.cu", "2 * in", "3 * in")
    repository.commit()
    repository.add_suite()
    repository.commit()
    assert repository.sim_jobs(service) == [0, 0]
    assert (repository.root / "results/changes.html").exists() == (base == "broken")


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_shards_pass_only_when_all_have_reported(service, backend, tmp_path):
    repository = Repository(tmp_path, backend).add_suite('{"a": Double(1), "b": Double(2)}')
    for index, merged in ((1, 2), (2, 0)):
        assert repository.jobs(service, "gpu", SHARD=f"{index}/2", CI_NODE_INDEX=str(index), CI_NODE_TOTAL="2") == [0]
        assert repository.jobs(service, "gpu-report") == [merged]
    reports = [json.loads(path.read_text()) for path in (repository.root / "results/gpu").glob("report-*.json")]
    assert sorted(case["id"] for report in reports for case in report["cases"]) == ["Demo.a", "Demo.b"]
    assert (
        "2 passed" in (repository.summary if service == "github" else repository.root / "results/gpu.html").read_text()
    )


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_the_probe_job_finds_a_missing_bound(service, tmp_path):
    repository = Repository(tmp_path).add_suite('{"round": Double(128)}')
    repository.edit("cases/demo/kernel.cu", "if (i < n) ", "")
    assert repository.jobs(service, "probe") == [1]
    assert "n % 64 != 0" in (repository.root / "results/probe.html").read_text()
