"""Snapshots, and operations that have only a check."""

import textwrap

from harness import kinds, messages, snapshot

# NumPy stands in for the kernel where that is not the subject, which saves compiling.
SNAPSHOTS = """
    FACTOR = 2

    @dataclass(frozen=True)
    class Recorded(Double):
        fault: str = ""
        ranges = {"n": range(1, 40)}

        def golden(self, src0):
            return {"": gk.Snapshot(src0.shape, src0.dtype), "sign": np.sign(src0)}

        def launch(self, dev, src0, output, output_sign):
            end = self.n // 4 * 4
            bias = (dev.empty if self.fault == "scratch" else dev.zeros)(1, "f32")
            output.array[:end] = FACTOR * src0.array[:end] + bias.array
            output_sign.array[:] = np.sign(src0.array) + (self.fault == "reference")

        def check(self, output):
            assert self.fault != "check"
"""
DROPOUT = """
    @dataclass
    class Dropout:
        n: int
        fault: str = ""
        inputs = Double.inputs
        deterministic = True

        def launch(self, dev, src0, output):
            kept = np.random.default_rng(None if self.fault == "unseeded" else 0).random(self.n) < 0.5
            end = self.n - (self.fault == "unwritten")
            output.array[:end] = (kept * src0.array * (1 if self.fault == "unscaled" else 2))[:end]

        def check(self, src0, output):
            if self.fault not in ("lax", "unwritten"):
                assert ((output == 0) | (output == 2 * src0)).all() and (self.n < 64 or output.any())
"""


def test_a_snapshot_is_recorded_by_gen_alone_and_says_how_it_changed(project):
    project.add_suite('{"a": Recorded(8)}', code=SNAPSHOTS)
    unrecorded = project.run().only
    assert (unrecorded["status"], kinds(unrecorded)) == ("error", ["stale"])
    assert not list(project.golden.glob("*/golden*"))
    assert "recorded its snapshot on sim" in project("gen", "--all", "--backend", "sim").text

    project.edit("cases/demo/suite.py", "FACTOR = 2", "FACTOR = 0")
    failed = project.run()
    assert kinds(failed.only) == ["mismatch"]
    assert "If the kernel's new values are right: goldenkit gen Demo.a --accept" in failed.text
    kept = (project.golden / "Demo.a/golden.bin").read_bytes()
    refused = project("gen", "--all", "--backend", "sim")
    assert "8 of 8 elements changed. With the old one as the golden, output: 8 of 8 elements are wrong" in refused.text
    # A looser rule that comes with the change does not excuse it.
    project.edit("cases/demo/suite.py", "Snapshot(src0.shape, src0.dtype)", "Snapshot(src0.shape, src0.dtype, atol=9)")
    assert (refused.code, project("gen", "--all", "--backend", "sim").code) == (1, 1)
    assert (project.golden / "Demo.a/golden.bin").read_bytes() == kept
    project.edit("cases/demo/suite.py", ", atol=9)", ")")
    renewed = project("gen", "--all", "--backend", "sim", "--accept").text
    assert "holds one value throughout" in renewed

    # A kernel that gives zeros would pass the placeholder, too.
    project.edit("cases/demo/suite.py", "gk.Snapshot(src0.shape, src0.dtype)", "0 * src0")
    assert "golden is no longer a snapshot" in messages(project.run().only)


def test_no_snapshot_is_taken_from_a_launch_that_fails_another_check(project):
    cases = '{"unwritten": Recorded(9), **gk.cases(Recorded, n=8, fault=["scratch", "reference", "check"])}'
    outcome = project.add_suite(cases, code=SNAPSHOTS)("gen", "--all", "--backend", "sim")
    assert outcome.code == 1
    assert "4 failed and not recorded" in outcome.text
    assert all(f"  {kind}: " in outcome.text for kind in ("unwritten", "uninitialised", "mismatch", "invariant"))
    assert not snapshot(project.golden)


def test_a_snapshot_that_is_not_committed_passes_only_with_its_very_bytes(project, backend):
    project.write("pyproject.toml", '[tool.goldenkit]\ncommit = "manifests"\n')
    code = "class Op(Double):\n    def golden(self, src0): return gk.Snapshot(self.n, 'f32')"
    project.add_suite('{"same": Op(64), "other": Op(100)}', code=code)
    assert project("gen", "--all", "--backend", backend).code == 0
    recorded = snapshot(project.golden)
    for path in project.golden.glob("*/*.bin"):
        path.unlink()
    project.edit("cases/demo/kernel.cu", "2 * in[i]", "(n == 64 ? 2 : 2.000001f) * in[i]")
    cases = project.run("--all", "-j1", backend=backend).cases
    assert (cases["Demo.same"]["status"], cases["Demo.other"]["status"]) == ("pass", "error")
    assert f"no longer gives the bytes that it gave on {backend}" in messages(cases["Demo.other"])
    now = snapshot(project.golden)
    assert [name for name in recorded if now.get(name) != recorded[name]] == ["Demo.other/golden.bin"]


def test_probe_and_sweep_find_what_needs_no_reference(project):
    project.add_suite('{"a": Recorded(8), "dropout": Dropout(64)}', code=SNAPSHOTS + DROPOUT)
    project("gen", "--all", "--backend", "sim")
    # As in a fresh clone, the kernel must first give the snapshot again.
    project.write("pyproject.toml", '[tool.goldenkit]\ncommit = "manifests"\n')
    (project.golden / "Demo.a/golden.bin").unlink()
    probed = project("probe", "--all", "--backend", "sim", "--seconds", 0, "--memory", 4, "-j1").text
    assert 'assumes = ("n % 4 != 0",)' in probed
    assert "1 failed, 1 passed" in probed
    swept = project("sweep", "a", "--backend", "sim", "--seed", 1).text
    assert "Recorded(n=1)" in swept
    assert "never written" in swept


def test_an_operation_with_only_a_check(project):
    faults = ["none", "lax", "unscaled", "unwritten", "unseeded"]
    cases = project.add_suite(f"gk.cases(Dropout, n=64, fault={faults})", code=DROPOUT).run("--all", "-j1").cases
    assert list(map(kinds, cases.values())) == [[], [], ["invariant"], ["unwritten"], ["nondeterministic"]]

    audited = project("audit", "fault_none", "fault_lax").text
    assert "random values would pass check()" in audited
    assert "1 weak, 1 sound" in audited

    assert project("diff", "golden/Demo.fault_none").code == 0
    (project.golden / "Demo.fault_none/output.bin").write_bytes(bytes(256))
    assert project("diff", "golden/Demo.fault_none").code == 2


def test_a_verdict_that_check_returns_is_never_a_pass(project):
    code = """
        RETURNS = {
            "comparison": lambda src0, output: gk.compare(output, 3 * src0),
            "share": lambda src0, output: float((output == 3 * src0).mean()),
            "array": lambda src0, output: (output == 3 * src0).all(keepdims=True),
        }

        class Verdict(Dropout):
            def check(self, src0, output):
                return RETURNS[self.fault](src0, output)

    """
    cases = "gk.cases(Verdict, n=1, fault=list(RETURNS))"
    ran = project.add_suite(cases, code=textwrap.dedent(DROPOUT) + textwrap.dedent(code)).run("--all", "-j1").cases
    assert ["not return a bool or another verdict" in messages(case) for case in ran.values()] == [True] * 3
