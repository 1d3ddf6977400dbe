"""`run --watch`, as a person at an editor meets it."""

import json
import os
import queue
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from harness import DOUBLE_KERNEL, kinds, messages

from goldenkit.compile.nvrtc import compile_with_nvrtc
from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import CompileError

# It needs no compiler, so that a round costs little.
SCALING = """
    import os
    import numpy as np
    import goldenkit as gk
    {imports}

    class Op:
        def inputs(self, rng): return {{"x": np.ones(4, np.float32)}}
        def golden(self, x): return 2 * x
        def launch(self, dev, x, output):
            {before}
            output.array[...] = x.array * {factor}

    suite = gk.Suite("{name}", {{"a": Op(), "b": Op()}})
"""


def add_scaling(project, name, factor="2", imports="", before=""):
    project.write(f"cases/{name.lower()}/suite.py", SCALING.format(**locals()))


class Watch:
    def __init__(self, project, arguments, backend):
        self.project, self.lines = project, queue.Queue()
        options = ("--watch", "-vj1", "--backend", backend, "--json", "report.json")
        self.process = project.start("run", *arguments, *options)
        threading.Thread(target=lambda: [*map(self.lines.put, self.process.stdout), self.lines.put(None)]).start()

    def round(self):
        """Returns the ids that ran until it waits again, with their statuses."""
        self.text = ""
        while not (line := self.lines.get(timeout=120) or pytest.fail(self.text)).startswith("Waiting"):
            self.text += line
        assert "Traceback" not in self.text
        titles = (line.split() for line in self.text.splitlines() if line.startswith(("PASS", "FAIL", "ERROR")))
        return {words[1]: words[0] for words in titles if len(words) == 2}

    def save(self, path, old, new):
        """Saves as an editor does, by renaming another file over it."""
        path = self.project.root / path
        assert old in path.read_text()
        path.with_name(f"{path.name}.tmp").write_text(path.read_text().replace(old, new))
        path.with_name(f"{path.name}.tmp").rename(path)
        return self.round()

    @property
    def reported(self):
        report = json.loads((self.project.root / "report.json").read_text())
        return {case["id"]: case for case in report["cases"]}

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)


@contextmanager
def watching(project, *arguments, backend="sim"):
    watch = Watch(project, arguments or ["--all"], backend)
    try:
        yield watch
    finally:
        watch.process.kill()
        watch.process.wait()


def both(suite, status):
    return {f"{suite}.a": status, f"{suite}.b": status}


def test_a_saved_header_runs_its_cases_again(project, backend):
    kernel = '#include "factor.h"\n' + DOUBLE_KERNEL.replace("2 *", "FACTOR *")
    launch = """
        def launch(self, dev, src0, output):
            print(__import__("os").getpid())
            dev.kernel("kernel.cu", "twice", "-I../../include")(1, 64, (src0, output, 64))
    """
    project.add_kernel(kernel, launch)
    add_scaling(project, "Other")
    with watching(project, backend=backend) as watch:
        assert watch.round() == {"Demo.a": "ERROR", **both("Other", "PASS")}
        project.write("include/factor.h", "#define FACTOR 2\n")
        assert watch.round() == {"Demo.a": "PASS"}
        worker = watch.reported["Demo.a"]["printed"]
        project.write("cases/demo/README.md", "No case reads this.")
        project.write("cases/demo/.kernel.cu.swp", "Nor this.")
        assert watch.save("include/factor.h", "2", "3") == {"Demo.a": "FAIL"}
        assert "Changed: include/factor.h\n" in watch.text
        assert "1 failed, 2 passed" in watch.text
        assert list(watch.reported) == ["Demo.a", "Other.a", "Other.b"]
        assert watch.stop() == 1
    with pytest.raises(ProcessLookupError):
        os.kill(int(worker), 0)


def test_a_kernel_that_faults_does_not_spoil_the_next_round(project, backend):
    project.add_kernel(DOUBLE_KERNEL)
    with watching(project, backend=backend) as watch:
        assert watch.round() == {"Demo.a": "PASS"}
        assert watch.save("cases/demo/kernel.cu", "in[i]", "in[i + 4]") == {"Demo.a": "FAIL"}
        assert kinds(watch.reported["Demo.a"]) == ["out-of-bounds"]
        assert "src0" in messages(watch.reported["Demo.a"])
        assert watch.save("cases/demo/kernel.cu", "in[i + 4]", "in[i]") == {"Demo.a": "PASS"}
        assert watch.stop() == 0


def test_modules_and_data_are_read_afresh_though_the_first_case_cached_them(project):
    project.write("lib/scales.py", "FACTOR = 2\n")
    project.environment["PYTHONPATH"] += f"{os.pathsep}{project.root / 'lib'}"
    for name in ("Data", "Lib", "Lib2"):
        add_scaling(project, name, "scales.FACTOR", "import scales")
    cached = "import functools; factor = functools.cache(lambda: gk.load('../../factor.npy'))"
    add_scaling(project, "Data", "factor()", cached)
    with watching(project) as watch:
        assert watch.round()["Data.a"] == "ERROR"
        np.save(project.root / "factor.npy", np.float32(2))
        assert watch.round().items() >= both("Data", "PASS").items()
        np.save(project.root / "factor.npy", np.float32(3))
        assert watch.round().items() >= both("Data", "FAIL").items()
        assert watch.save("lib/scales.py", "2", "3").items() >= (both("Lib", "FAIL") | both("Lib2", "FAIL")).items()


def test_a_broken_save_ends_nothing_and_leaves_no_pass_behind(project):
    add_scaling(project, "S")
    with watching(project, "S") as watch:
        assert watch.round() == both("S", "PASS")
        for old, new, said in (("Op:", "Op(:", "suite.py:7"), ("class Op(:", "os._exit(3)\nclass Op:", "ended the")):
            assert not watch.save("cases/s/suite.py", old, new)
            assert said in watch.text
            assert not (project.root / "report.json").exists()
        assert project("diff", "golden").code == 2
        (project.root / "cases/s/suite.py").unlink()
        assert not watch.round()
        add_scaling(project, "S")
        assert watch.round() == both("S", "PASS")
        assert watch.save("cases/s/suite.py", "2 * x", "1 * x") == both("S", "ERROR")
        project("gen", "S.b")
        assert watch.round() == {"S.b": "FAIL"}


def test_a_save_during_a_round_is_run_before_any_summary_and_the_suites_own_files_start_no_endless_loop(project):
    # Programs write both files, as an editor and a native library would.
    script = "date +%N > cases/s/dump; grep -q 3 cases/s/factor.py || echo FACTOR = 3 > cases/s/factor.py"
    add_scaling(project, "S", "FACTOR", "from factor import FACTOR", f"os.system({script!r})")
    project.write("cases/s/factor.py", "FACTOR = 2\n")
    with watching(project, "S.a") as watch:
        assert watch.round() == {"S.a": "FAIL"}
        assert "PASS" in watch.text and "1 passed" not in watch.text
        assert "cases/s/dump changed during two runs in a row" in watch.text


def test_the_temporary_files_of_a_compiler_that_the_suite_calls_are_no_saves(project):
    imports = "import pathlib, shutil, tempfile"
    before = (
        "d = tempfile.mkdtemp(); os.system(f'touch {d}/a {d}/b'); "
        "[pathlib.Path(d, name).read_text() for name in 'ab']; os.remove(f'{d}/a'); shutil.rmtree(d); "
        "tempfile.NamedTemporaryFile('r').close(); tempfile.TemporaryFile().close()"
    )
    project.write("tmp/old", "")
    project.environment["TMPDIR"] = str(project.root / "tmp")
    add_scaling(project, "S", imports=imports, before=before)
    with watching(project) as watch:
        assert watch.round() == both("S", "PASS")
        assert "Changed" not in watch.text
        project.write("tmp/another_programs", "")
        assert watch.save("cases/s/suite.py", "x.array * 2", "x.array * 3") == both("S", "FAIL")
        assert "another_programs" not in watch.text


def test_a_wrong_call_ends_it_at_once(project):
    add_scaling(project, "S")
    for arguments, said in ((["T.a"], "no case matches"), (["S", "--out", "tree"], "--out needs one whole run")):
        outcome = project("run", "--watch", *arguments)
        assert (outcome.code, said in outcome.text) == (2, True)


def test_a_kernel_saved_while_it_compiles_is_not_cached_under_its_old_text(tmp_path):
    (tmp_path / "k.cu").write_text(DOUBLE_KERNEL)
    source = KernelSource.parse(tmp_path, "k.cu", "twice", "-arch=sm_90")
    assert source.texts
    (tmp_path / "k.cu").write_text(DOUBLE_KERNEL.replace("2 *", "3 *"))
    with pytest.raises(CompileError, match="saved while it was compiled"):
        compile_with_nvrtc(source)
