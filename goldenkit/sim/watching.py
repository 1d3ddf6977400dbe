"""The launches that measure a kernel and do not judge it: for coverage, and for how large its indices get."""

from collections.abc import Collection
from itertools import product

from goldenkit.device.conditions import Watch
from goldenkit.device.launch import Launch
from goldenkit.sim.engine import abi
from goldenkit.sim.engine.library import load_engine
from goldenkit.sim.executable import Executable
from goldenkit.sim.narration import Narrator
from goldenkit.sim.tallies import Tallies, blank_tallies, coverage, peaks, watching_indices

_MOST_STEPS_OF_A_DRY_RUN = 20_000_000


def watch_lines(build: Executable, call: Launch) -> None:
    narrator = _run(build, call, tallies := blank_tallies(build.image))
    other_kernels = call.conditions.watch is Watch.LINES_OF_FILES
    call.readings.coverage += coverage(tallies, build.lines, other_kernels=other_kernels)
    if narrator.launch.stop:
        raise narrator.fault()


def watch_indices(build: Executable, call: Launch) -> None:
    width, height, _ = call.grid
    corners = {x + width * (y + height * z) for x, y, z in product(*((0, length - 1) for length in call.grid))}
    narrator = _run(build, call, tallies := watching_indices(build.image), corners if call.conditions.dry_run else ())
    for name, peak in peaks(tallies, narrator):
        call.readings.peaks[name] = max(call.readings.peaks.get(name, peak), peak, key=lambda each: each.value)
    if narrator.launch.stop == abi.Stop.OUT_OF_STEPS:
        call.readings.cut_short = True
    elif narrator.launch.stop:
        raise narrator.fault()


def wrap_behind(faulted: Narrator, build: Executable) -> str:
    """Runs the block that faulted again, and describes a wrap on the way to the address, if there was one."""
    fault = faulted.launch.fault
    tallies = watching_indices(build.image, fault.instruction)
    narrator = _run(build, faulted.call, tallies, [fault.block])
    return next((str(peak) for _, peak in peaks(tallies, narrator) if peak.wrapped_in), "")


def _run(build: Executable, call: Launch, tallies: Tallies, only_blocks: Collection[int] = ()) -> Narrator:
    narrator = build.prepare(call)
    launch = narrator.launch
    launch.tallies, launch.chosen_count = tallies, len(only_blocks)
    if only_blocks:
        launch.chosen, launch.most_steps = tuple(sorted(only_blocks, reverse=True)), _MOST_STEPS_OF_A_DRY_RUN
    load_engine().run(launch)
    return narrator
