"""The Sampling suite's reference and generator. Its kernels run with the other shipped suites."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from harness import ROOT

from goldenkit.suite.catalog import cases_in

SUITE = runpy.run_path(ROOT / "cases/sampling/suite.py")
TopK, TopP, draw_token = SUITE["TopK"], SUITE["TopP"], SUITE["draw_token"]
CASES = SUITE["suite"].cases

EXAMPLE = {
    "probs": np.float32(
        [
            [[0.1, 0.4, 0.2, 0.3], [0.25, 0.5, 0.125, 0.125]],
            [[0.5, 0.1, 0.3, 0.1], [0.2, 0.2, 0.5, 0.1]],
            [[0.1, 0.2, 0.3, 0.4], [0.1, 0.1, 0.2, 0.6]],
        ]
    ),
    "uniforms": np.float32([[0.8, 0.9], [0.7, 0.95], [0.5, 0.3]]),
    "slots": np.int32([0, 2]),
    "top_p": np.float32([1, 1, 0.8, 1]),
    "end_ids": np.int32([2, 0, 1, 0]),
    "skip": np.zeros(4, bool),
}


def goldens(operation, inputs):
    return {name: expect.array for name, expect in operation.golden(**inputs).items()}


def drawn(operation):
    return operation.inputs(np.random.default_rng(0))


def test_top_k_worked_example():
    golden = goldens(TopK(batch=2, vocab=4, k=3, steps=3), {**EXAMPLE, "top_k": np.int32([2, 1, 3, 1])})
    assert golden["ids"].tolist() == [[3, 2, 0], [0, 0, 0], [0, 0, 3], [0, 0, 0]]
    assert golden["seq_len"].tolist() == [1, 0, 3, 0]
    assert golden["finished"].tolist() == [1, 0, 0, 0]
    log_probs = [[-1.2040, 0, -1.3863, 0], [-1.2040, 0, -1.6094, 0], [0, 0, -0.5108, 0]]
    np.testing.assert_allclose(golden["log_probs"], log_probs, atol=5e-5)
    np.testing.assert_allclose(golden["cum_log_probs"], [-2.4079, 0, -3.5066, 0], atol=5e-5)


def test_top_p_worked_example():
    golden = goldens(TopP(batch=2, vocab=4, steps=3), EXAMPLE)
    assert golden["ids"].tolist() == [[2, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert golden["seq_len"].tolist() == [0, 0, 1, 0]
    assert golden["finished"].tolist() == [1, 0, 1, 0]
    np.testing.assert_allclose(golden["cum_log_probs"], [-1.6094, 0, -2.9957, 0], atol=5e-5)


def test_a_skipped_slot_stays_zero():
    golden = goldens(TopP(batch=2, vocab=4, steps=3), {**EXAMPLE, "skip": np.array([True, False, False, False])})
    assert golden["ids"][2].tolist() == [0, 1, 0]
    assert not any(array[0].any() for array in (golden["ids"], golden["finished"], golden["log_probs"].T))


@pytest.mark.parametrize(
    ("probs", "k", "p", "u", "token"),
    [
        ([0.25, 0.5, 0.25], None, 1, 0.75, 0),  # a sum equal to the target reaches it
        ([0.25, 0.25, 0.25, 0.25], 3, 1, 1, 2),  # k cuts a tie at the lower tokens
        ([0.125, 0.5, 0.125], None, 1, 0.9, 2),  # past the last candidate
        ([0.625, 0.375], None, 0.75, 0.75, 0),  # renormalising the nucleus would give 1
        ([2**-24, 2**-23, 0], 2, 1, 0.7, 0),  # subnormals count
    ],
)
def test_draws_at_the_edges(probs, k, p, u, token):
    assert draw_token(np.float16(probs), k, p, u) == token


@pytest.mark.parametrize(
    "operation",
    [
        TopK(batch=8, vocab=2000, k=1024, steps=8, per_request=True),
        TopP(dtype=np.float16, batch=8, vocab=51200, p=0.9, steps=4),
    ],
)
def test_every_target_keeps_its_margin(operation):
    inputs = drawn(operation)
    for step, row in np.ndindex(inputs["uniforms"].shape):
        k = inputs["top_k"][2 * row] if operation.k else None
        sums = np.cumsum(np.sort(inputs["probs"][step, row].astype(np.float64))[::-1][:k])
        target = float(inputs["uniforms"][step, row]) * float(inputs["top_p"][2 * row]) * (sums[-1] if k else 1)
        assert np.abs(sums - target).min() >= (2e-5 * sums[-1] if k else 2e-6)


def test_a_tenth_of_greedy_steps_end_and_a_fifth_of_slots_skip():
    operation = TopK(batch=1000, vocab=300, k=1, skipping=True)
    inputs = drawn(operation)
    skipped = inputs["skip"][::2]
    assert skipped.mean() == pytest.approx(0.2, abs=0.04)
    assert goldens(operation, inputs)["finished"][::2][~skipped].mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("name", ["topk_greedy_endings", "topk_endings", "topp_endings"])
def test_some_requests_end_after_a_few_tokens(name):
    path = ROOT / "cases/sampling/suite.py"
    (case,) = (case for case in cases_in(path, path.parent) if case.name == name)
    golden = goldens(case.operation, case.draw_inputs(0))
    assert golden["seq_len"][golden["finished"] == 1].max() > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 1025}, r"k must be from 1 to 1024 .*, not 1025"),
        ({"k": 0}, "k must be"),
        ({"vocab": 62}, r"at most vocab \(62\), not 63"),
        ({"vocab": 2**20 + 1}, "vocab must be"),
        ({"p": 0}, "p and row_sum"),
        ({"p": 1.5}, "p and row_sum"),
        ({"steps": 0}, "batch and steps"),
        ({"dtype": np.float64}, "not float64"),
    ],
)
def test_invalid_parameters_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        replace(TopK(batch=16, vocab=4000, k=63, steps=8), **change)


def test_k_1025_is_one_clear_error_when_the_suite_loads(project):
    project.copy_suite(ROOT / "cases/sampling").edit("cases/sampling/suite.py", "4000, k=63", "4000, k=1025")
    outcome = project("list")
    assert outcome.code == 2
    assert "k must be from 1 to 1024" in outcome.text


def test_the_standard_cases_are_all_there():
    standard = [case for case in CASES.values() if "added" not in case.tags]
    assert sum(case.vocab < 51200 for case in standard) == 6 * 2 * 4
    assert sum(case.vocab == 51200 for case in standard) == 5 * 2 + 2
    assert sum("large" not in case.tags for case in CASES.values()) >= 20
