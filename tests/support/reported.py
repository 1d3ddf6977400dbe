"""Results for the tests of reports, made without running a kernel."""

import numpy as np
from msgspec.structs import replace

from goldenkit.comparison.explain.diagnosis import diagnose
from goldenkit.comparison.explain.picture import pictures
from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.expect import Expect
from goldenkit.core.dtypes import label
from goldenkit.core.results import CaseResult, Change, Finding, OutputResult, RunResult, Status

MARKUP = (
    "</script><script>window.ran=1</script><img src=x onerror=window.ran=1><!-- ]]> &amp; \"' {{7*7}} "
    "</code></summary></details> [red]x[/red] :100: [a](b) **b** $x$ | @name #1 ``` ` \\"
)
CONTROLS = "\x1b[2J\x00\x9b\u202e\udcff\ufffe\r"
CONTROLS_SHOWN = r"\x1b[2J\x00\x9b\u202e\udcff\ufffe\r"


def judged(case_id, output, golden, **options):
    assessment = assess(output, Expect(golden, **options))
    counts = int(assessment.compared.sum()), assessment.wrong, assessment.used if assessment.ok else None
    result = OutputResult(
        "output", label(golden.dtype), golden.shape, "default", *counts, pictures(assessment), options.get("axes")
    )
    status = Status.PASS if assessment.ok else Status.FAIL
    return CaseResult(
        case_id, status, tuple(diagnose("output", assessment, axes=options.get("axes", ()))), outputs=(result,)
    )


def passed(case_id, used=0.0, **fields):
    outputs = (OutputResult("output", "float32", (4,), "default", 4, 0, used),)
    return CaseResult(case_id, Status.PASS, outputs=outputs, **fields)


def failed(case_id, kind="mismatch", message="output: 1 of 4 elements is wrong", **fields):
    return CaseResult(case_id, Status.FAIL, (Finding(kind, message),), **fields)


def run_of(*cases, **fields):
    return RunResult("cpu", "x86_64", cases, 1.5, **fields)


def one_of_each_change():
    return run_of(
        passed("S.same", change=Change.IDENTICAL),
        passed("S.new", change=Change.ADDED),
        passed("S.mended", change=Change.FIXED, status_before=Status.FAIL),
        passed("S.moved", 0.4, change=Change.DRIFTED, status_before=Status.PASS, tolerance_before=0.002),
        passed("S.regenerated", change=Change.GOLDEN_CHANGED, status_before=Status.FAIL, notes=("src0.bin changed",)),
        CaseResult("S.gone", Status.ERROR, (Finding("missing", "only the base has it"),), change=Change.REMOVED),
        failed("S.old", "race", change=Change.STILL_FAILING, status_before=Status.FAIL),
        failed("S.broke", change=Change.NEWLY_FAILING, status_before=Status.PASS, tolerance_before=0.25),
        command="diff",
        compared=("base.zip", "new.zip"),
        notes=("the device changed",),
    )


def everywhere(text, kind=None):
    """A run with `text` in every field that holds text."""
    records = np.zeros(2, [("field", "i4")])
    (picture,) = judged("", np.ones_like(records), records).outputs[0].pictures
    output = OutputResult(text, text, (2,), {text: text}, 2, 2, None, (replace(picture, field=text),))
    cases = [
        CaseResult(
            f"{status}{text}",
            status,
            (Finding(kind or text, text, (text,)),),
            (text,),
            (output,),
            printed=text,
            rerun=text,
        )
        for status in Status
    ]
    fields = {"command": text, "compared": (text,), "notes": (text,), "versions": {text: text}, "goldenkit": text}
    return RunResult(text, text, tuple(cases), 1.0, text, **fields)
