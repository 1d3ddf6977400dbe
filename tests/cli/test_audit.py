"""`goldenkit audit` without --mutate."""

import json
import shutil

import numpy as np
import pytest
from harness import DTYPES, ROOT, Project, kinds, messages

from goldenkit.core.dtypes import TABLE
from goldenkit.tools.audit.answers import wrong_answers

WEAK_SUITE = """
import numpy as np
from ml_dtypes import bfloat16

import goldenkit as gk


class Given:
    def __init__(self, expect, **inputs):
        self._expect, self._inputs = expect, inputs

    def inputs(self, rng):
        return self._inputs

    def golden(self):
        return self._expect

    def launch(self, dev):
        raise AssertionError("audit must not launch")


class Checked(Given):
    def check(self, output):
        if not np.array_equal(output, self._expect.array):
            yield "it differs"


class AlwaysBroken(Given):
    def check(self, output):
        yield "no output will do"


X = np.random.default_rng(0).uniform(1, 2, (8, 16)).astype(np.float32)
LAST_ROW = np.arange(8)[:, None] == 7
SQUARE = X[:, :8] + X[:, :8].T + np.float32(1e-6) * np.arange(8, dtype=np.float32)
TWIN_ROWS = np.concatenate([X[:1] * np.float32(1 + 1e-6), X])
RECORDS = np.zeros(16, [("score", np.float32), ("index", np.int32)])
RECORDS["score"], RECORDS["index"] = X[0], 3
LOOSE = gk.Expect(X, rule="close:rtol=0.06")

suite = gk.Suite(
    "Weak",
    {
        "sound": Given(X, src0=X + 1),
        "sound_bf16": Given(X.astype(bfloat16)),
        "sound_small": Given(X * np.float32(1e-20)),
        "sound_scalar": Given(np.float32(1.2345678) + np.float32(3e-4)),
        "sound_identity": Given(gk.Expect(X, rule="exact"), src0=X),
        "sound_any_order": Given(gk.Expect(X, groups=0)),
        "sound_masked": Given(gk.Expect(X, where=~LAST_ROW)),
        "sound_checked": Checked(LOOSE),
        "zeros": Given(gk.Expect((X - 1.5) * np.float32(1e-6), atol=6e-7)),
        "flat": Given(1 + X * np.float32(1e-5)),
        "copy": Given(X * np.float32(1 + 1e-5), src0=X),
        "no_update": Given(gk.Expect(X * np.float32(1 + 1e-5), start=X)),
        "smooth": Given(np.cos(np.linspace(0, 2 * np.pi, 200_000, dtype=np.float32)) + 2),
        "rows": Given(TWIN_ROWS),
        "symmetric": Given(SQUARE),
        "outlier": Given(gk.Expect(X, rule="te:allowed=1")),
        "faint_row": Given(np.where(LAST_ROW, X * np.float32(1e-6), X)),
        "loose": Given(LOOSE),
        "useless_check": AlwaysBroken(LOOSE),
        "double": Given(np.sqrt(X.astype(np.float64))),
        "constant": Given(np.full(9, 7)),
        "constant_where_compared": Given(gk.Expect(np.where(LAST_ROW, X, 5), where=~LAST_ROW)),
        "constant_field": Given(RECORDS),
        "empty": Given(X[:0]),
        "masked": Given(gk.Expect(X, where=False)),
        "known": Given(np.zeros(4)),
        "half_known": Given({"a": np.zeros(4), "b": np.ones(4)}),
    },
    weak={"kno*": "kept on purpose", "half_known:output_a": "a is never set"},
)
"""


def audit(project, *arguments):
    outcome = project("audit", *arguments, "--json", "report.json")
    outcome.report = json.loads((project.root / "report.json").read_text())
    return outcome


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("weak"))
    project.write("cases/weak/suite.py", WEAK_SUITE)
    project.environment["CXX"] = "no-such-compiler"
    return audit(project, "--all")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("zeros", "output: zeros would pass, though it differs in 128 of 128 elements. Lower its atol"),
        ("flat", "a constant would pass"),
        ("copy", "a copy of input src0 would pass"),
        ("no_update", "a copy of its start content would pass"),
        ("smooth", "the golden shifted by one would pass"),
        ("rows", "rows 0 and 1 swapped would pass"),
        ("symmetric", "the transpose would pass"),
        ("outlier", "a wrong last element would pass, though it differs in 1 of 128"),
        ("faint_row", "a wrong last row would pass, though it differs in 16 of 128"),
        ("loose", "5% too large would pass"),
        ("loose", "Rule close:rtol=0.06 lets it through and default would not"),
        ("useless_check", "5% too large would pass"),
        ("double", "rounded through float32 would pass"),
        ("double", "default:eps=1e-8 would not"),
        ("constant", "the golden is constant: 7 in 9 elements"),
        ("constant_where_compared", "the golden is constant: 5.0 in 112 elements"),
        ("constant_field", "output.index: the golden is constant"),
        ("empty", "the golden is empty"),
        ("masked", "every element is masked"),
    ],
)
def test_each_weakness_is_found(audited, name, words):
    case = audited.cases[f"Weak.{name}"]
    assert (case["status"], set(kinds(case))) == ("fail", {"weak"})
    assert words in messages(case)
    assert words in audited.text
    assert audited.code == 1


def test_sound_cases_raise_no_alarm(audited):
    sound = {name: (case["status"], messages(case)) for name, case in audited.cases.items() if "sound" in name}
    assert len(sound) == 8
    assert sound == dict.fromkeys(sound, ("pass", ""))


def test_an_acknowledgement_keeps_the_finding_and_covers_only_what_it_names(audited):
    known, half = audited.cases["Weak.known"], audited.cases["Weak.half_known"]
    assert (known["status"], kinds(known)) == ("pass", ["weak"])
    assert known["findings"][0]["details"] == ["acknowledged: kept on purpose"]
    assert half["status"] == "fail"
    assert [finding["details"] for finding in half["findings"]] == [["acknowledged: a is never set"], []]


@pytest.mark.parametrize(
    ("weak", "words"),
    [('{"smal": "why"}', "'smal', which is no case. Did you mean small?"), ('{"small": " "}', "takes a reason")],
)
def test_a_bad_acknowledgement_is_an_error(project, weak, words):
    outcome = project.add_suite(f'{{"small": Double(100)}}, weak={weak}')("audit", "--all")
    assert outcome.code == 2
    assert words in outcome.text


def test_duplicates(project):
    code = """
    @dataclass(frozen=True)
    class Hooked(Double):
        hook: object
    """
    cases = "dict(a=Double(99), b=Double(98), c=Double(99), d=Hooked(99, lambda: 1), e=Hooked(99, lambda: 2))"
    outcome = audit(project.add_suite(cases, code=code), "--all")
    assert [name for name, case in outcome.cases.items() if case["findings"]] == ["Demo.c"]
    assert "duplicates Demo.a" in messages(outcome.cases["Demo.c"])


def test_tgather(project):
    project.copy_suite(ROOT / "cases/tgather")
    for directory in (ROOT / "golden").glob("TGATHERTest.*"):
        shutil.copytree(directory, project.golden / directory.name)
    own = audit(project, "TGATHERTest")
    assert own.code == 0
    assert [name for name, case in own.cases.items() if "weak" in kinds(case)] == ["TGATHERTest.case4_half_topk"]

    pto = audit(project, "TGATHERTest", "--rule", "pto")
    assert (pto.code, pto.report["rule"]) == (1, "pto")
    # That rule allows one wrong element in a thousand.
    assert "a wrong last element would pass" in messages(pto.cases["TGATHERTest.case_1D_float_32x1024_16x64"])
    assert not pto.cases["TGATHERTest.case_1D_half_1x128_1x128"]["findings"]


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_has_its_wrong_answers(name):
    golden = np.array([[1, 2, 4], [0, 1, 1]]).astype(TABLE[name].dtype)
    with np.errstate(all="ignore"):
        answers = dict(wrong_answers(golden, np.ones((2, 3), bool), {"input x": np.arange(6.0)}))
    assert len(answers) >= 9
    assert {(answer.dtype, answer.shape) for answer in answers.values()} == {(golden.dtype, golden.shape)}
    assert answers["a wrong last element"][-1, -1] != golden[-1, -1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--min-score", "90"], "--min-score needs --mutate"),
        (["--mutate", "--min-score", "0.9"], "give a percentage"),
    ],
)
def test_options_that_would_mislead_are_refused(project, arguments, words):
    outcome = project.add_suite()("audit", "--all", *arguments)
    assert outcome.code == 2
    assert words in outcome.text
