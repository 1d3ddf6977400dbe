"""Launches one kernel of a case. What each launch sees decides how hard the later ones look."""

from collections.abc import Callable

from msgspec.structs import replace

from goldenkit.backends.conditions import STANDARD_LAUNCHES, Order, Poison, Watch
from goldenkit.backends.interface import Clue, KernelCall, KernelFaultError, NoWitnessError
from goldenkit.backends.sim import abi, watching
from goldenkit.backends.sim.dependence import Dependence
from goldenkit.backends.sim.engine import load_engine
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.meetings import Meetings
from goldenkit.backends.sim.narration import Narrator
from goldenkit.backends.sim.races import race_clues
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.hangs import steps_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding

STAMP_BYTES = 2 << 30
# Any other fault of a rehearsal may be the build's and not the kernel's, and the real launch will tell.
_REHEARSED_FAULTS = (abi.Stop.OUT_OF_BOUNDS, abi.Stop.BAD_INDEX, abi.Stop.TIMEOUT)


class SimKernel:
    def __init__(
        self, optimised: Executable, unoptimised: Callable[[], Executable | None], notes: tuple[str, ...] = ()
    ) -> None:
        self.notes, self._name, self._optimised = notes, optimised.lines.source.name, optimised
        self._unoptimised: Executable | None = None
        try:
            self._unoptimised = unoptimised()
        except (CompileError, UnsupportedError) as error:
            cause = error.subject or error
            self._note(f"{self._name} was not checked for faults that the optimiser erases, since with -G: {cause}")
        self._meetings = {build: Meetings() for build in (optimised, self._unoptimised)}
        self._most_steps = 0
        self._is_eventful = False  # so another order or poison may lead threads elsewhere
        self._unset_locals: list[Clue] = []

    def launch(self, call: KernelCall) -> list[Clue]:
        conditions = call.conditions
        if conditions.watch is Watch.INDICES:
            watching.watch_indices(self._optimised, call)
        elif conditions.watch and self._unoptimised:
            watching.watch_lines(self._unoptimised, call)
        elif conditions.watch:
            raise UnsupportedError(self.notes[-1])
        else:
            return self._checked_launch(call)
        return []

    def _checked_launch(self, call: KernelCall) -> list[Clue]:
        conditions, build = call.conditions, self._optimised
        if self._unoptimised and conditions == STANDARD_LAUNCHES[0]:
            self._rehearse(self._unoptimised, call)
        # The optimiser gives an unset variable whichever value suits it, which is often the one that was meant.
        if self._unoptimised and self._unset_locals and conditions.poison is not Poison.ONES:
            build = self._unoptimised
        met = self._meetings[build]
        narrator = met.prepare(build, call)
        launch = narrator.launch
        launch.stamp_budget = STAMP_BYTES * (conditions.order is Order.FORWARD or self._is_eventful)
        if conditions.stale:
            launch.most_steps = steps_until_hang(self._most_steps)
        dependence = Dependence(narrator)
        load_engine().run(launch)
        if launch.stop:
            raise self._with_stale_reads(narrator) if conditions.stale else _with_cause(narrator, build)
        met.add(narrator)
        self._most_steps = max(self._most_steps, launch.steps)
        takes_turns = launch.atomics_met and build.signals
        self._is_eventful |= bool(launch.conflict_count or takes_turns or launch.unset_shared.happened)
        if launch.unnamed_lane.happened:
            self._note(narrator.unnamed_lane())
        return [
            *narrator.clues(),
            *race_clues(narrator),
            *dependence.clues(),
            *self._unset_locals,
            *self._gaps_in_checking(launch),
        ]

    def _gaps_in_checking(self, launch: abi.Launch) -> list[Clue]:
        if not launch.out_of_stamps and launch.conflict_count <= abi.MOST_CONFLICTS:
            return []
        excess = f"takes more than {STAMP_BYTES >> 30} GiB" if launch.out_of_stamps else "has too many to keep"
        self._note(note := f"{self._name} was not fully checked for races: it {excess}")
        return [Clue("unchecked", "", lambda: note)]

    def _with_stale_reads(self, narrator: Narrator) -> BaseException:
        if narrator.launch.stop in (abi.Stop.OUT_OF_STEPS, abi.Stop.BARRIER):
            return NoWitnessError()
        fault = narrator.fault().finding
        if fault.kind is Kind.TIMEOUT:
            return KernelFaultError(fault)
        races = {clue.subject: clue.describe() for clue in reversed([*race_clues(narrator)])}
        message = f"when a read sees an older value, as the memory model allows, {fault.message}"
        return KernelFaultError(Finding(Kind.RACE, message, (*fault.details, *races.values())))

    def _note(self, note: str) -> None:
        self.notes = tuple(dict.fromkeys((*self.notes, note)))

    def _rehearse(self, build: Executable, call: KernelCall) -> None:
        """Looks for the faults that the optimiser erases, and leaves all memory as it was."""
        narrator = build.prepare(call)
        load_engine().run(launch := narrator.launch, rehearsal=True)
        if launch.stop in _REHEARSED_FAULTS:
            raise _with_cause(narrator, build)
        if launch.unset_local.happened and not self._unset_locals:
            self._unset_locals.append(Clue("unset-local", "", narrator.unset_local))


def _with_cause(narrator: Narrator, build: Executable) -> KernelFaultError:
    fault = narrator.fault()
    if narrator.launch.stop == abi.Stop.OUT_OF_BOUNDS and (wrap := watching.wrap_behind(narrator, build)):
        fault.finding = replace(fault.finding, details=(*fault.finding.details, f"the cause: {wrap}"))
    return fault
