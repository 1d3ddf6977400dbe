"""Triton kernels on sim, with every check, beside Triton's own interpreter. The times are CPU times."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from goldenkit.backends.registry import BACKENDS
from goldenkit.run.launches import Launches
from goldenkit.run.rig import Rig
from measuring import faster

from goldenkit.suite.catalog import cases_in

CASES = Path(__file__).parent / "cases"


def measure(scratch):
    theirs = _in_a_process(TRITON_INTERPRET="1")
    for architecture, names in (("sm90", theirs), ("sm80", ["matmul"])):
        ours = _in_a_process(*names, TRITON_OVERRIDE_ARCH=architecture)
        for name in names:
            what = f"the launches of Triton's {name} on sim, {architecture}"
            yield faster(what, ours[name], "Triton's interpreter", theirs[name])


def _in_a_process(*names, **variables):
    """Triton chooses its interpreter when it is imported."""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **variables}
    return json.loads(subprocess.check_output([sys.executable, __file__, *names], env=environment).splitlines()[-1])


def _seconds(case, backend):
    tensors, laps = case.reference(case.draw_inputs(0)), []
    for _ in range(4):
        launches, started = (
            Launches(Rig(case, tensors, backend, lambda phase: None), lambda *_: None),
            time.process_time(),
        )
        launches.make_round()
        laps.append(time.process_time() - started)
        assert not launches.failed, case.id
    return median(laps[1:])


if __name__ == "__main__":
    backend, cases = BACKENDS["sim"].open(sanitized=False), cases_in(CASES / "triton_peers/suite.py", CASES)
    seconds = {case.name: _seconds(case, backend) for case in cases if case.name in (sys.argv[1:] or [case.name])}
    sys.stdout.write(f"\n{json.dumps(seconds)}\n")
