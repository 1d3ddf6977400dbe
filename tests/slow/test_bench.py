"""`goldenkit bench`. No test depends on how fast anything is: baselines are edited to be far off."""

import json

import pytest
from harness import DOUBLE_KERNEL, gpu_missing, kinds, needs_gpu
from msgspec.structs import replace

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.results import CaseResult, RunResult, Status, Timing
from goldenkit.store.formats.report import report_bytes
from goldenkit.tools.bench.baseline import Baseline


def timed(median, spread=0.0, workload="same", name="Demo.a"):
    return CaseResult(name, Status.PASS, timing=Timing(median * 1e-6, spread * 1e-6, 50, 10**6, 2e12, workload))


def saved(folder, *cases):
    (folder / "base.json").write_bytes(report_bytes(RunResult("cuda", "NVIDIA H100", cases, 1.0, command="bench")))
    return folder / "base.json"


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [
        (timed(100), timed(50), Status.PASS),
        (timed(100), timed(104), Status.PASS),
        (timed(100), timed(107), Status.FAIL),
        (timed(100, spread=4), timed(107, spread=4), Status.PASS),
        (timed(3), timed(3.4), Status.PASS),
        (timed(3), timed(4), Status.FAIL),
        (timed(100), timed(50, workload="smaller"), Status.ERROR),
        (timed(100), timed(900, name="Demo.new"), Status.PASS),
    ],
)
def test_a_slowdown_counts_beyond_noise(tmp_path, before, now, status):
    assert Baseline.read(saved(tmp_path, before)).judge(now).status is status


def test_baselines_that_are_refused(tmp_path):
    baseline = Baseline.read(saved(tmp_path, timed(1)))
    with pytest.raises(GoldenkitError, match="measured on NVIDIA H100, but this is NVIDIA H200"):
        baseline.require("NVIDIA H200", ["Demo.a"])
    with pytest.raises(GoldenkitError, match="none of these cases"):
        baseline.require("NVIDIA H100", ["Demo.b"])
    with pytest.raises(GoldenkitError, match="holds no timings"):
        Baseline.read(saved(tmp_path, replace(timed(1), timing=None)))


def test_a_stored_bench_report_renders(project):
    outcome = project("report", saved(project.root, timed(1.25)), "--markdown", "summary.md", "--html", "page.html")
    assert "Demo.a  1.25 us      0%   800      40%" in outcome.text
    for page in ("summary.md", "page.html"):
        assert "1.25 us" in (project.root / page).read_text()


@pytest.mark.parametrize("backend", ["cpu", *["auto"] * bool(gpu_missing())])
def test_the_cpu_backend_is_refused(project, backend):
    outcome = project.add_suite()("bench", "--all", "--backend", backend)
    assert outcome.code == 2
    assert "bench needs a GPU" in outcome.text


MORE = """
class Wrong(Double):
    def golden(self, src0):
        return 3 * src0

class Stateful(Double):
    bytes_moved = 12345

    def golden(self, src0):
        return gk.Expect(2 * src0, start="src0")

    def launch(self, dev, output):
        scratch = dev.zeros(self.n, "float")
        assert not scratch.array.any() and abs(output.array).max() <= 1, "each launch starts afresh"
        Double.launch(self, dev, output, scratch)
        Double.launch(self, dev, output, output)
"""


@needs_gpu
def test_bench_checks_times_and_holds_to_a_baseline(project):
    cases = '{"right": Double(5000), "wrong": Wrong(9), "stateful": Stateful(99)}'
    outcome = project.add_suite(cases, code=MORE, kernel=DOUBLE_KERNEL)("bench", "--all", "--json", "base.json")
    report = json.loads((project.root / "base.json").read_text())
    right, wrong, stateful = report["cases"]
    assert outcome.code == 1
    assert (kinds(wrong), wrong["timing"]) == (["mismatch"], None)
    assert (right["timing"]["bytes_moved"], stateful["timing"]["bytes_moved"]) == (40000, 12345)
    assert right["timing"]["median"] > 0
    assert "includes the host's" in stateful["notes"][-1]
    assert not list(project.golden.glob("*/output*"))

    right["timing"].update(median=1e3)
    (project.root / "base.json").write_text(json.dumps(report))
    assert project("bench", "right", "--baseline", "base.json").code == 0


STRIDED = """
@dataclass
class View:
    in_place: bool

    def inputs(self, rng):
        return {"x": gk.Strided(np.arange(96, dtype=np.float32).reshape(8, 12)[:4, 1:7])}

    def golden(self, x):
        return gk.Expect(2 * x, start="x" if self.in_place else None)

    def launch(self, dev, x, output):
        assert x.strides == (12, 1)
        assert x.array.tolist() == np.arange(96).reshape(8, 12)[:4, 1:7].tolist(), "each launch starts afresh"
        for row in range(4):
            dev.kernel("kernel.cu", "twice")(1, 32, (x[row], output[row], 6))
"""


@needs_gpu
def test_bench_keeps_the_layout_of_strided_inputs(project):
    project.add_suite("gk.cases(View, in_place=[False, True])", code=STRIDED)
    outcome = project("bench", "--all", "--json", "base.json")
    assert outcome.code == 0, outcome.text
    cases = json.loads((project.root / "base.json").read_text())["cases"]
    assert [case["timing"]["bytes_moved"] for case in cases] == [2 * 24 * 4] * 2
