"""Every form of instruction that sim accepts, and random kernels, give the answers that a GPU gave."""

import re

import answers
import numpy as np
import pytest
from harness import ROOT, messages

from goldenkit.sim.engine.library import load_engine
from goldenkit.sim.ptx import asynchrony, forms, matrix_forms
from goldenkit.sim.ptx.opcodes import OPCODES

FOLDER = ROOT / "tests/conformance"


def test_the_answers_are_the_recorded_ones(project, backend):
    outcome = project.run("--all", "--cases", FOLDER, backend=backend)
    assert {name: messages(case) for name, case in outcome.cases.items() if case["status"] != "pass"} == {}
    assert outcome.code == 0


def test_every_form_has_a_recorded_answer():
    names = {form.name for form in forms.all_forms()}
    names.update(forms.COLLECTIVES, forms.BARRIERS, forms.SPACE_CHANGES, forms.SPACE_TESTS)
    names.update(forms.FENCES, forms.WITHOUT_EFFECT, forms.REGISTER_CHANGES, asynchrony.FORMS)
    names.update(matrix_forms.MMA, matrix_forms.WMMA, matrix_forms.WGMMA)
    names.update(matrix_forms.FRAGMENT_MOVES, matrix_forms.MATRIX_MOVES)
    names.update(f"{opcode}.{form}" for opcode in ("ld", "st") for form in forms.TRANSFERS)
    names.update(f"atom.{form}" for form in forms.ATOMICS)
    assert names - answers.recorded().keys() == set()
    # The random kernels branch, call and return, and the twins in tests/cases trap.
    checked = {re.split(r"\W", name)[0] for name in answers.recorded()} | {"bra", "call", "ret", "exit", "trap"}
    assert OPCODES.keys() - checked == set()


@pytest.mark.parametrize("backend", ["sim"], indirect=True)
def test_every_handler_for_a_number_has_a_recorded_answer(backend):
    handlers = {form.name: load_engine().handler(form.name) for form in forms.all_forms()}
    names = {name for name, handler in handlers.items() if handler and handler.with_number}
    assert "shl.b64" in names
    assert {f"{name} with numbers" for name in names} - answers.recorded().keys() == set()


def test_an_approximate_answer_may_be_only_a_little_off():
    name, row = "ex2.approx.f32", np.zeros(answers.THREADS, np.uint64)
    row[answers.SAMPLED] = answers.recorded()[name]
    assert answers.agrees(name, row)
    row[0] += 8  # it is 1, for an operand of 0
    assert not answers.agrees(name, row)
