"""Runs a kernel's launches in a build without optimisation, for the faults that the optimiser erases."""

import math

from goldenkit.core.words import counted
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.device.launch import Launch
from goldenkit.sim.engine.abi import Stop
from goldenkit.sim.executable import Executable
from goldenkit.sim.watching import fault_with_cause

# For all launches of one kernel in one case, in instructions of a warp. Blocks are sampled to fit the first, and each
# launch's last and first block run to their end while the second lasts.
SAMPLE_STEPS, MOST_STEPS = 1_000_000, 20_000_000
# Any other fault may be the build's and not the kernel's, and the real launch will tell.
_FAULTS = (Stop.OUT_OF_BOUNDS, Stop.BAD_INDEX, Stop.TIMEOUT)


class Rehearsals:
    def __init__(self, build: Executable) -> None:
        self.build = build
        self.unset_locals: list[Clue] = []
        self._steps = self._blocks = self._covered = self._latest = 0
        self._seen: set[object] = set()

    @property
    def is_partial(self) -> bool:
        return self._covered < self._blocks

    @property
    def notes(self) -> tuple[str, ...]:
        share = f"{self._covered:,} of the {counted(self._blocks, 'block')} of {self.build.lines.source.name}"
        return (f"the search for faults that the optimiser erases covered {share}",) if self.is_partial else ()

    def count(self, call: Launch) -> None:
        """Adds a launch that has ended to the note on coverage. Of one that failed, the failure says enough."""
        self._blocks += math.prod(call.grid)
        self._covered += self._latest

    def rehearse(self, call: Launch) -> None:
        """Leaves all memory as it was. Past the first budget, it passes over a geometry that it has met before."""
        self._latest = 0
        is_known = (call.grid, call.block) in self._seen
        if self._steps >= (SAMPLE_STEPS if is_known else MOST_STEPS):
            return
        self._seen.add((call.grid, call.block))
        run = self.build.prepare(call)
        run.request.sample_steps, run.request.most_steps = max(SAMPLE_STEPS - self._steps, 1), MOST_STEPS - self._steps
        outcome = run.make(rehearsal=True).outcome
        self._steps += outcome.steps
        self._latest = outcome.blocks_ended
        if outcome.stop in _FAULTS:
            raise fault_with_cause(run, self.build)
        if outcome.unset_local.happened and not self.unset_locals:
            self.unset_locals.append(Clue(ClueKind.UNSET_LOCAL, "", run.unset_local))
