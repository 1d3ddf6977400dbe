"""What is particular to choosing the sim backend, and to what it cannot run."""

from harness import DOUBLE_KERNEL, kinds, messages


def test_it_runs_only_where_the_setting_chooses_it(project):
    project.add_suite().environment["CUDA_VISIBLE_DEVICES"] = ""
    assert project.run(backend="auto").report["backend"] == "cpu"
    project.write("pyproject.toml", '[tool.goldenkit]\nbackends = ["cuda", "simm"]\n')
    refused = project.run(backend="auto")
    assert (refused.code, "pyproject.toml" in refused.text) == (2, True)
    project.edit("pyproject.toml", "simm", "sim")
    assert project.run(backend="auto").report["backend"] == "sim"


def test_an_unknown_instruction_is_named_with_its_line(project):
    project.add_kernel(DOUBLE_KERNEL.replace("if (i < n)", 'asm volatile("pmevent 1;"); if (i < n)'))
    case = project.run(backend="sim").only
    assert (case["status"], kinds(case)) == ("error", ["unsupported"])
    assert "pmevent (twice at cases/demo/kernel.cu:3)" in messages(case)
