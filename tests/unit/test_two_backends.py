"""A worker that has jobs for two backends, as under `probe` on a GPU with sim's help."""

import os
from pathlib import Path
from types import SimpleNamespace

from goldenkit.core.results import CaseResult, Status
from goldenkit.workers.messages import Done
from goldenkit.workers.pool import open_workers


class NameTheProcess(SimpleNamespace):
    name, timeout, time_up_signal = "job", 60, None

    def environment(self, worker):
        return {"PYTHONPATH": f"{Path(__file__).parent}:{Path(__file__).parents[2]}"}

    def perform(self, send):
        return Done(CaseResult(self.name, Status.PASS), answer=os.getpid())


def test_each_backend_keeps_a_process_of_its_own():
    with open_workers(1) as (worker,):
        first, other, again = (worker.perform(NameTheProcess(backend=each)).answer for each in ("cpu", "sim", "cpu"))
    assert first == again != other
