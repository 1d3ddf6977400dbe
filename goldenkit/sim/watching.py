"""The launches that measure a kernel and do not judge it: for coverage, and for how large its indices get."""

from collections.abc import Collection
from itertools import product

from goldenkit.core.structs import replace
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import Watch
from goldenkit.device.launch import Demands, Launch
from goldenkit.sim.engine import abi
from goldenkit.sim.executable import Executable
from goldenkit.sim.narration import Run
from goldenkit.sim.tallies import Tallies, arguments, blank_tallies, coverage, kernel_key, peaks, watching_indices

_MOST_STEPS_OF_A_DRY_RUN = 4_000_000


def watch_lines(build: Executable, call: Launch) -> None:
    run = _run(build, call, tallies := blank_tallies(build.image))
    other_kernels = call.conditions.watch is Watch.LINES_OF_FILES
    call.readings.coverage += coverage(tallies, build.lines, other_kernels=other_kernels)
    if call.readings.undoes:
        run.journal.swap()
    elif run.outcome.stop:
        raise run.fault()


def watch_indices(build: Executable, call: Launch) -> None:
    width, height, _ = call.grid
    corners = {x + width * (y + height * z) for x, y, z in product(*((0, length - 1) for length in call.grid))}
    run = _run(build, call, tallies := watching_indices(build.image), corners if call.conditions.dry_run else ())
    readings, stop, sizes = call.readings, run.outcome.stop, call.buffers.table[:, 1]
    for known, new in ((readings.peaks, peaks(tallies, run)), (readings.arguments, arguments(run))):
        for name, peak in new:
            known[name] = max(known.get(name, peak), peak, key=lambda each: each.value)
    elements = max((8 * span.size // span.element_bits for span in call.buffers.items), default=0)
    memory, kernel = (int(sizes.sum()), int(sizes.max(initial=0)), elements), kernel_key(build.image)
    demands = Demands(call.grid, *memory, len(build.code), bool(stop), stop == abi.Stop.OUT_OF_BOUNDS)
    readings.kernels[kernel] = demands.joined(readings.kernels.get(kernel, demands))
    # All that a dry run reads is zeros, so a fault may be no more than their doing.
    if stop and not call.conditions.dry_run:
        raise run.fault()


def fault_with_cause(faulted: Run, build: Executable) -> KernelFaultError:
    """Runs the block of an overrun again, and adds a wrap on the way to its address, if there was one.

    It leaves memory as it was before the launch.
    """
    error, fault = faulted.fault(), faulted.outcome.fault
    if faulted.outcome.stop == abi.Stop.OUT_OF_BOUNDS:
        faulted.journal.swap()
        tallies = watching_indices(build.image, fault.instruction)
        run = _run(build, faulted.call, tallies, [fault.block])
        run.journal.swap()
        causes = [f"the cause: {peak}" for _, peak in peaks(tallies, run) if peak.is_overflow]
        error.finding = replace(error.finding, details=(*error.finding.details, *causes[:1]))
    return error


def _run(build: Executable, call: Launch, tallies: Tallies, only_blocks: Collection[int] = ()) -> Run:
    run = build.prepare(call)
    request = run.request
    request.tallies, request.chosen_count = tallies, len(only_blocks)
    if only_blocks:
        request.chosen, request.most_steps = tuple(sorted(only_blocks, reverse=True)), _MOST_STEPS_OF_A_DRY_RUN
    return run.make()
