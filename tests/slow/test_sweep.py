"""`goldenkit sweep`."""

import json
import re
import shlex
import textwrap

import pytest
from harness import TEST_CASES, kinds, messages

# An operation that needs no compiler, and writes down each example.
LOGGED = """
@dataclass(frozen=True)
class Logged(Double):
    ranges = {"n": range(1, 3000)}

    def inputs(self, rng):
        drawn = super().inputs(rng)
        with open("examples.txt", "a") as log:
            print(self.n, drawn["src0"][0], file=log)
        return drawn

    def launch(self, dev, src0, output):
        output.array[:] = 2 * src0.array
"""


def logged(project):
    return project.add_suite('{"small": Logged(100)}', code=LOGGED)


def examples(project):
    path = project.root / "examples.txt"
    lines = [line.split() for line in path.read_text().splitlines()]
    path.unlink()
    return [(int(n), first) for n, first in lines]


def sweep(project, *arguments, backend="sim"):
    outcome = project("sweep", "--seed", "1", "--backend", backend, "--json", "report.json", *arguments)
    outcome.report = json.loads((project.root / "report.json").read_text())
    return outcome


@pytest.mark.parametrize(
    ("case", "smallest"),
    [
        ("width", "RowSums(shape=(1, 33))"),
        ("blocks", "Negate(dtype=np.float32, n=257)"),
        ("tie", "ArgMax(n=2, levels=4)"),
    ],
)
def test_a_fault_that_the_fixed_case_misses_is_found_and_shrunk(project, backend, case, smallest):
    project.copy_suite(TEST_CASES / "sweep")
    outcome = sweep(project, case, backend=backend)
    line, saved = outcome.only["sweep"]["line"], project.root / outcome.only["sweep"]["directory"]
    assert (outcome.code, kinds(outcome.only)) == (1, ["mismatch", "counterexample"])
    assert re.fullmatch(rf'"\w+": {re.escape(smallest)},', line)
    assert line in outcome.text
    assert not project.golden.exists()

    project.edit("cases/sweep/suite.py", '"crash":', f'{line} "crash":')
    fixed, pasted = project.run(case, saved.name, backend=backend).report["cases"]
    assert (fixed["status"], kinds(pasted)) == ("pass", ["mismatch"])
    for file in ("src0.bin", "golden.bin", "output.bin"):
        assert (project.golden / saved.name / file).read_bytes() == (saved / file).read_bytes()


def test_it_survives_hangs_and_crashes(project, backend):
    outcome = sweep(project.copy_suite(TEST_CASES / "sweep"), "hang", "crash", "--timeout", "1", backend=backend)
    found = [(kinds(case)[0], case["sweep"]["line"].partition(": ")[2]) for case in outcome.report["cases"]]
    assert found == [("timeout", "Stall(n=6),"), ("crash", "Abort(n=5),")]


def test_the_printed_command_repeats_a_sweep_and_the_next_one_is_fresh(project):
    logged(project).edit("cases/demo/suite.py", "2 * src0.array", "2 * src0.array + (self.n > 40)")
    first = project("sweep", "Demo", "--backend", "sim")
    tried = examples(project)
    again = project(*shlex.split(re.search("rerun: goldenkit (.*)", first.text)[1]))
    assert (first.code, again.code) == (1, 1)
    assert "Logged(n=41)," in first.text
    assert examples(project) == tried
    project("sweep", "Demo", "--backend", "sim", "--examples", "1")
    assert examples(project)[0] != tried[0]


def test_examples_favour_edges_and_have_fresh_data(project):
    outcome = sweep(logged(project), "--all", "--examples", "200")
    tried = examples(project)
    sizes = [n for n, _ in tried]
    assert (outcome.code, outcome.only["sweep"]["examples"], len(set(tried))) == (0, 200, 200)
    assert 1 in sizes
    # By chance each would come 6 times.
    assert all(sum(n % 32 == edge and n > 1 for n in sizes) > 12 for edge in (31, 0, 1))
    assert sum(n % 32 not in (31, 0, 1) for n in sizes) > 30
    assert sorted(path.name for path in project.root.iterdir()) == ["cases", "report.json"]


def test_seconds_end_a_sweep_that_has_no_ranges(project):
    outcome = sweep(project.add_suite(), "--all", "--seconds", "0.001")
    assert (outcome.code, outcome.only["sweep"]["examples"]) == (0, 1)
    assert "only the seeds varied" in outcome.text


def test_refused_combinations_are_skipped_but_a_sweep_that_cannot_judge_is_no_success(project):
    code = """
    @dataclass(frozen=True)
    class Even(Logged):
        def __post_init__(self):
            if self.n % 2:
                raise ValueError("n must be even")

    class Odd(Even):
        ranges = {"n": range(1, 50, 2)}

    class Broken(Logged):
        def inputs(self, rng):
            raise KeyError("oops")

    class Empty(Logged):
        ranges = {"n": range(5, 5)}

    class Misspelt(Logged):
        ranges = {"nn": [1]}
    """
    cases = "{kind.__name__: kind(2) for kind in (Even, Odd, Broken, Empty, Misspelt)}"
    outcome = sweep(project.add_suite(cases, code=LOGGED + textwrap.dedent(code)), "--all", "--examples", "20")
    even, odd, broken, empty, misspelt = outcome.report["cases"]
    assert (outcome.code, outcome.report["summary"]["error"], even["status"]) == (2, 4, "pass")
    assert even["sweep"]["refused"] > 0
    assert [n % 2 for n, _ in examples(project)] == [0] * 20
    assert "0 examples ran" in messages(odd)
    assert "inputs() raised KeyError" in messages(broken)
    assert "ranges['n'] must be a range or a list of values" in messages(empty)
    assert "'nn', which is no field. Did you mean n?" in messages(misspelt)


def test_failures_cannot_be_saved_among_the_goldens(project):
    outcome = project.add_suite()("sweep", "--all", "--out", "golden")
    assert outcome.code == 2
    assert "leaves the golden folder alone" in outcome.text


def test_the_tolerance_used_is_that_of_the_nearest_example(project):
    inexact = """
        ranges = {"n": [1, 2, 3]}
        def golden(self, src0): return gk.Expect(2 * src0, rule="close:atol=1")
        def launch(self, dev, src0, output): output.array[:] = 2 * src0.array + [0.1, 0.6, 0.3][self.n % 3]
    """
    outcome = sweep(project.add_kernel("", inexact), "--all", "--examples", "6")
    assert outcome.only["tolerance_used"] == pytest.approx(0.6, abs=0.01)
