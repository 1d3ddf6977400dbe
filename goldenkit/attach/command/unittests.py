"""Judges each test that unittest's own runner runs."""

import traceback
import unittest
from typing import Any


def judge_unittests() -> None:
    run = unittest.TestCase.run

    def run_and_judge(test: unittest.TestCase, result: Any = None) -> Any:
        # pytest gives a result of its own, and judges such a test as it does any other.
        if not isinstance(result, unittest.TestResult) or _running:
            return run(test, result)
        _running.append(test)
        try:
            _judge(test, result, run)
        finally:
            _running.pop()
        return result

    unittest.TestCase.run = run_and_judge  # type: ignore[method-assign, assignment]


_running: list[unittest.TestCase] = []


class _Recorder:
    """Stands in for a TestResult, and keeps the calls that it gets."""

    failfast = False

    def __init__(self) -> None:
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def __getattr__(self, name: str) -> Any:
        if not hasattr(unittest.TestResult, name):
            raise AttributeError(name)
        return lambda *arguments: self.calls.append((name, arguments))


def _judge(test: unittest.TestCase, result: unittest.TestResult, run: Any) -> None:
    from goldenkit.attach.command.exchange import add_record
    from goldenkit.attach.command.judging import Judge, Outcome, findings_text, reason_to_skip
    from goldenkit.attach.command.process import outside_tests

    def run_once() -> Outcome[_Recorder]:
        run(test, recorder := _Recorder())
        for name, arguments in recorder.calls:
            if name in ("addError", "addFailure", "addSubTest") and (error := arguments[-1]):
                return Outcome(
                    recorder, "".join(traceback.format_exception(*error)), f"{error[0].__name__}: {error[1]}"
                )
            if name in ("addSkip", "addExpectedFailure"):
                return Outcome(
                    recorder, summary=arguments[1] if name == "addSkip" else "expected to fail", is_skipped=True
                )
        return Outcome(recorder)

    outside_tests().session.configurations.function = test.id()
    record, outcome = Judge(outside_tests().session, test.id(), run_once).verdict()
    add_record(record, outside_tests().home)
    calls, text = outcome.reports.calls, findings_text(record.result)
    if text:
        failure = AssertionError(f"{text}\n\n{outcome.failure}".rstrip())
        calls = [calls[0], ("addFailure", (test, (AssertionError, failure, None))), calls[-1]]
    elif reason := reason_to_skip(record):
        calls = [calls[0], ("addSkip", (test, reason)), calls[-1]]
    for name, arguments in calls:
        getattr(result, name)(*arguments)
