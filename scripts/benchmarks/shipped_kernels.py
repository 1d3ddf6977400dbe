"""`goldenkit bench` on the large cases, beside a device copy or eager PyTorch."""

from pathlib import Path
from statistics import median

import numpy as np
from measuring import GOLDENKIT, Row, command, faster, medians

from goldenkit.core.words import duration
from goldenkit.store.formats.report import read_report
from goldenkit.suite.catalog import cases_in

CASES = Path(__file__).parent / "cases"


def measure(scratch):
    report = scratch / "report.json"
    command(*GOLDENKIT, "bench", "Large", "--cases", CASES, "--golden", scratch, "--json", report)()
    timings = {case.id: case.timing for case in read_report(report).cases}
    for case in cases_in(CASES / "large/suite.py", CASES):
        if not (timing := timings[case.id]):
            continue
        if case.name in case.module.namespace["with_a_peer"]:
            whole, on_gpu = eager_seconds(case)
            peer = f"eager PyTorch's GPU time ({duration(whole)} with the host's)"
            yield faster(f"`{case.name}`", timing.median, peer, on_gpu)
        else:
            share, beside = timing.speed / timing.copy_speed, f"a copy: {timing.copy_speed / 1e9:.0f} GB/s"
            yield Row(f"`{case.name}`", f"{timing.speed / 1e9:.0f} GB/s", beside, f"{share:.0%}")


def eager_seconds(case):
    """As a user would time it, and with the host's time hidden as `bench` hides it."""
    import eager
    import torch

    from goldenkit.cuda.timing import Stopwatch

    inputs = case.draw_inputs(0)
    tensors = {
        name: torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).cuda()
        if array.dtype.name == "bfloat16"
        else torch.from_numpy(array).cuda()
        for name, array in inputs.items()
    }
    step, checked = (eager.sample if "probs" in inputs else eager.route)(case.operation, **tensors)
    # The peer must do the same job. It may break ties another way, so it need only come near.
    golden = case.reference(inputs).outputs[f"output_{checked}"].array
    agreeing = np.isclose(step().cpu().numpy(), golden, rtol=0.03 * (checked == "counts"), atol=0).mean()
    if agreeing < 0.9:
        raise SystemExit(f"the eager step for {case.id} agrees on only {agreeing:.0%} of {checked}")
    (whole,) = medians(lambda: (step(), torch.cuda.synchronize()), rounds=25)
    stopwatch = Stopwatch()
    return whole, median(stopwatch.time(step).seconds for _ in range(15))
