"""`dev.program` runs a test that another harness has built."""

import pytest
from harness import kinds, messages

SCRIPT = """\
#!/bin/sh
echo "in $(basename "$PWD") with $* and $MODE:" *
{}
"""
METHODS = """
    aliases = {"src0": "x1_gm.bin", "output": "output_z.bin"}
    def launch(self, dev, src0, output): dev.program(["test.sh", self.n], env={"MODE": "quick"})
"""


def run_script(project, line):
    project.add_kernel("", METHODS).write("cases/demo/test.sh", SCRIPT.format(line))
    (project.root / "cases/demo/test.sh").chmod(0o755)
    return project.run("--all", "--timeout", 2).only


def test_it_gets_the_cases_files_and_what_it_writes_is_judged(project):
    case = run_script(project, "cp ../Demo.a/golden.bin output_z.bin")
    assert (case["status"], case["printed"]) == ("pass", "in Demo.a with 64 and quick: golden.bin x1_gm.bin\n")


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        ("cp x1_gm.bin output_z.bin", "mismatch", "scaled by 0.5"),
        ("cp golden.bin output.bin", "unwritten", "wrote no output_z.bin"),
        ("head -c 100 golden.bin >output_z.bin", "unwritten", "100 bytes to output_z.bin, but output has 256"),
        ("cp golden.bin output_z.bin; exit 4", "crash", "exit status 4"),
        ("kill -SEGV $$", "crash", "signal 11"),
        ("sleep 60", "timeout", "2 s"),
    ],
)
def test_each_way_to_fail_is_named(project, line, kind, words):
    case = run_script(project, line)
    assert (case["status"], kinds(case), words in messages(case)) == ("fail", [kind], True), messages(case)


def test_a_missing_program_is_an_error(project):
    case = project.add_kernel("", METHODS).run().only
    assert (case["status"], "Build it first" in messages(case)) == ("error", True)
