"""Launches one kernel for one case. What each launch sees decides how hard the later ones look."""

from dataclasses import dataclass, field
from functools import partial

from goldenkit.backends.conditions import STANDARD_LAUNCHES, Order, Poison
from goldenkit.backends.interface import Clue, KernelCall
from goldenkit.backends.sim import abi
from goldenkit.backends.sim.card import resident_blocks
from goldenkit.backends.sim.engine import load_engine
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.linking import initial_bytes
from goldenkit.backends.sim.narration import Narrator
from goldenkit.backends.sim.ptx import Variable as PtxVariable
from goldenkit.backends.variables import Variable, Variables
from goldenkit.cudasrc.signature import read_signature
from goldenkit.cudasrc.source import KernelSource

_STAMP_GIBIBYTES = 2
# Any other fault of a rehearsal may be the build's and not the kernel's, and the real launch will tell.
_REHEARSED_FAULTS = (abi.Stop.OUT_OF_BOUNDS, abi.Stop.BAD_INDEX, abi.Stop.TIMEOUT)


@dataclass
class _Meetings:
    """Where threads of earlier launches touched one place with nothing to order them."""

    instructions: set[int] = field(default_factory=set)
    blocks: tuple[int, int] = (0, 0)
    within_a_warp: bool = False

    def add(self, launch: abi.Launch) -> None:
        for first, second in ((each.earlier, each.later) for each in launch.conflicts[: launch.conflict_count]):
            self.instructions |= {first.instruction, second.instruction}
            if first.block != second.block:
                self.blocks = self.blocks if any(self.blocks) else (first.block, second.block)
            # The engine varies which lane of a single store wins without going lane by lane.
            elif first.thread // 32 == second.thread // 32 and first.instruction != second.instruction:
                self.within_a_warp = True


class SimProgram:
    def __init__(
        self, source: KernelSource, optimised: Executable, unoptimised: Executable | None, notes: tuple[str, ...]
    ) -> None:
        self.notes, self._name, self._optimised, self._unoptimised = notes, source.name, optimised, unoptimised
        image = optimised.image
        signature = next(each for name, each in image.module.globals.items() if "gk_signature" in name)
        assert isinstance(signature, PtxVariable)
        self.parameters = read_signature(initial_bytes(signature, image))
        own = ((variable, span) for variable, (span, _) in image.variables.items() if variable.space != "param")
        self._variables = Variables(source, [Variable(s.name, s.size, partial(image.write, v)) for v, s in own])
        self._meetings = {build: _Meetings() for build in (optimised, unoptimised)}
        self._is_eventful = False  # so another order or poison may lead threads elsewhere
        self._unset_locals: list[Clue] = []

    def launch(self, call: KernelCall) -> list[Clue]:
        resident, order = resident_blocks(self._name, self._optimised.image, call), call.conditions.order
        self._variables.fill(call.variables)
        build = self._optimised
        if self._unoptimised:
            if call.conditions == STANDARD_LAUNCHES[0]:
                self._rehearse(self._unoptimised, call, resident)
            # The optimiser gives an unset variable whichever value suits it, which is often the one that was meant.
            if self._unset_locals and call.conditions.poison is not Poison.ONES:
                build = self._unoptimised
        met = self._meetings[build]
        launch, spans = build.prepare(call, resident, met.instructions if order is Order.INTERLEAVED else ())
        launch.stamp_budget = (_STAMP_GIBIBYTES << 30) * (order is Order.FORWARD or self._is_eventful)
        launch.lane_by_lane = met.within_a_warp and order is not Order.FORWARD
        launch.leaders = met.blocks if order is Order.INTERLEAVED else (0, 0)
        load_engine().run(launch)
        narrator = Narrator(build.lines, call, launch, spans)
        if launch.stop:
            raise narrator.fault()
        met.add(launch)
        self._is_eventful |= bool(launch.conflict_count or launch.atomics_met or launch.unset_shared.happened)
        if launch.out_of_stamps:
            self._note(f"{self._name} was not fully checked for races: that takes more than {_STAMP_GIBIBYTES} GiB")
        if launch.unnamed_lane.happened:
            self._note(narrator.unnamed_lane())
        return [*narrator.clues(), *self._unset_locals]

    def _note(self, note: str) -> None:
        self.notes = tuple(dict.fromkeys((*self.notes, note)))

    def _rehearse(self, build: Executable, call: KernelCall, resident: int) -> None:
        """Looks for the faults that the optimiser erases, and leaves all memory as it was."""
        launch, spans = build.prepare(call, resident)
        load_engine().run(launch, rehearsal=True)
        narrator = Narrator(build.lines, call, launch, spans)
        if launch.stop in _REHEARSED_FAULTS:
            raise narrator.fault()
        if launch.unset_local.happened and not self._unset_locals:
            self._unset_locals.append(Clue("unset-local", "", narrator.unset_local))
