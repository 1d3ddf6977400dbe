"""The rules on real numerics: each example in the docs passes, and fails with a classic mistake in its kernel."""

import pytest
from harness import ROOT, kinds, messages

EXAMPLES = ROOT / "docs/examples"
TRUNCATING_CAST = "__nv_fp8_e4m3(__uint_as_float(__float_as_uint(value) & 0xfff00000))"


@pytest.mark.parametrize(
    ("example", "right", "wrong", "kind", "words"),
    [
        ("gemm", "Accumulator = float", "Accumulator = half", "mismatch", "under rule default"),
        ("attention", "keys = query + 1", "keys = min(query + 1, (int)gridDim.x - 1)", "mismatch", "the last row"),
        ("rmsnorm", "__nv_fp8_e4m3(value)", TRUNCATING_CAST, "mismatch", "truncating cast"),
        ("cache", "slots[blockIdx.x]", "slots[blockIdx.x] ^ (blockIdx.x == 1)", "overwritten", "untouched"),
    ],
)
def test_example(project, backend, example, right, wrong, kind, words):
    project.copy_suite(EXAMPLES / example)
    passed = project.run(backend=backend)
    assert passed.code == 0, passed.text
    assert 0 <= passed.only["tolerance_used"] <= 1

    project.edit(f"cases/{example}/{example}.cu", right, wrong)
    failed = project.run(backend=backend)
    assert failed.code == 1
    assert kind in kinds(failed.only)
    assert words in messages(failed.only)


def test_attention_needs_its_bound_per_element(project, backend):
    project.copy_suite(EXAMPLES / "attention").edit("cases/attention/suite.py", "atol=8e-3 *", "atol=0 *")
    assert kinds(project.run(backend=backend).only) == ["mismatch"]
