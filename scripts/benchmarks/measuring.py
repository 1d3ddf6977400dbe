"""Stopwatches and table rows."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from goldenkit.core.words import duration

ROOT = Path(__file__).parents[2]
GOLDENKIT = (sys.executable, "-m", "goldenkit")


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    beside: str
    figure: str

    def __str__(self):
        return f"| {self.what} | {self.ours} | {self.beside} | {self.figure} |"


def faster(what, ours, peer, theirs):
    return Row(what, duration(ours), f"{peer}: {duration(theirs)}", f"{theirs / ours:.1f}×")


def slower(what, ours, peer, theirs):
    return Row(what, duration(ours), f"{peer}: {duration(theirs)}", f"{ours / theirs:.1f}× the time")


def cpu_seconds():
    """Counts this process and the children that have ended."""
    return sum(os.times()[:4])


def medians(*jobs, rounds, warm_ups=1, clock=time.perf_counter):
    """The jobs take turns, so that a change in the machine's mood hits all alike."""
    seconds = [[] for _ in jobs]
    for _ in range(warm_ups + rounds):
        for job, laps in zip(jobs, seconds, strict=True):
            started = clock()
            job()
            laps.append(clock() - started)
    return [median(laps[warm_ups:]) for laps in seconds]


def command(*words):
    """A job that runs a process, which must succeed."""

    def job():
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}")

    return job
