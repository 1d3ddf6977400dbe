"""Launches one kernel. What each launch sees decides how hard the later ones look."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from goldenkit.compile.emitted import EmittedSource
from goldenkit.compile.signature import Parameter, read_signature
from goldenkit.compile.symbols import stable_name
from goldenkit.core.errors import CompileError, UnsupportedError
from goldenkit.core.hangs import steps_until_hang
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.core.structs import replace
from goldenkit.device.clues import Clue, ClueKind, KernelFaultError, NoWitnessError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Order, Poison, Watch
from goldenkit.device.launch import Launch, Variable
from goldenkit.device.variables import Variables
from goldenkit.sim import watching
from goldenkit.sim.dependence import Dependence
from goldenkit.sim.engine import abi
from goldenkit.sim.engine.library import load_engine
from goldenkit.sim.executable import Executable, executable, module_of
from goldenkit.sim.narration import Narrator
from goldenkit.sim.ptx.linking import initial_bytes
from goldenkit.sim.ptx.parser import Variable as PtxVariable
from goldenkit.sim.races import conflicts_of, race_clues, subject_of
from goldenkit.sim.watching import watch_lines


class Meetings:
    def __init__(self) -> None:
        self._sites: dict[str, set[int]] = defaultdict(set)  # by the subject of their clue
        self._blocks = (0, 0)
        self._within_a_warp = False

    def add(self, narrator: Narrator) -> None:
        for conflict in conflicts_of(narrator.launch):
            first, second = conflict.earlier, conflict.later
            sites = {narrator.launch.code[each.instruction].site for each in (first, second)}
            self._sites[subject_of(conflict, narrator.lines)] |= sites
            if first.block != second.block:
                self._blocks = self._blocks if any(self._blocks) else (first.block, second.block)
            # The engine varies which lane of a single store wins without going lane by lane.
            elif first.thread // 32 == second.thread // 32 and first.instruction != second.instruction:
                self._within_a_warp = True

    def prepare(self, build: Executable, call: Launch) -> Narrator:
        order, stale = call.conditions.order, call.conditions.stale
        pauses = {site for sites in self._sites.values() for site in sites if order is Order.INTERLEAVED}
        narrator = build.prepare(call, pauses, {site for subject in stale for site in self._sites.get(subject, ())})
        narrator.launch.lane_by_lane = self._within_a_warp and order is not Order.FORWARD and not stale
        narrator.launch.leaders = self._blocks if order is Order.INTERLEAVED else (0, 0)
        return narrator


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

    def launch(self, call: Launch) -> list[Clue]:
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

    def _checked_launch(self, call: Launch) -> list[Clue]:
        conditions, build = call.conditions, self._optimised
        if self._unoptimised and conditions == STANDARD_LAUNCHES[0]:
            self._rehearse(self._unoptimised, call)
        # The optimiser gives an unset variable whichever value suits it, which is often the one that was meant.
        if self._unoptimised and self._unset_locals and conditions.poison is not Poison.ONES:
            build = self._unoptimised
        met = self._meetings[build]
        narrator = met.prepare(build, call)
        launch = narrator.launch
        launch.stamp_budget = STAMP_BYTES if conditions.order is Order.FORWARD or self._is_eventful else 0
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

    def _gaps_in_checking(self, launch: abi.Request) -> list[Clue]:
        if not launch.out_of_stamps and launch.conflict_count <= abi.MOST_CONFLICTS:
            return []
        excess = f"takes more than {STAMP_BYTES >> 30} GiB" if launch.out_of_stamps else "has too many to keep"
        self._note(note := f"{self._name} was not fully checked for races: it {excess}")
        return [Clue(ClueKind.UNCHECKED, "", lambda: note)]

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

    def _rehearse(self, build: Executable, call: Launch) -> None:
        """Looks for the faults that the optimiser erases, and leaves all memory as it was."""
        narrator = build.prepare(call)
        load_engine().run(launch := narrator.launch, rehearsal=True)
        if launch.stop in _REHEARSED_FAULTS:
            raise _with_cause(narrator, build)
        if launch.unset_local.happened and not self._unset_locals:
            self._unset_locals.append(Clue(ClueKind.UNSET_LOCAL, "", narrator.unset_local))


def _with_cause(narrator: Narrator, build: Executable) -> KernelFaultError:
    fault = narrator.fault()
    if narrator.launch.stop == abi.Stop.OUT_OF_BOUNDS and (wrap := watching.wrap_behind(narrator, build)):
        fault.finding = replace(fault.finding, details=(*fault.finding.details, f"the cause: {wrap}"))
    return fault


class SimProgram(SimKernel):
    def __init__(self, optimised: Executable, unoptimised: Callable[[], Executable], notes: tuple[str, ...]) -> None:
        super().__init__(optimised, unoptimised, notes)
        image = optimised.image
        image.globals.reset()
        signature = next(each for name, each in image.module.globals.items() if "gk_signature" in name)
        assert isinstance(signature, PtxVariable)
        self.parameters = read_signature(initial_bytes(signature, image))
        variables = [
            Variable(
                span.name, stable_name(each.name), span.size, partial(image.read, each), partial(image.write, each)
            )
            for each, (span, _) in image.variables.items()
            if each.space != "param" and "$" not in each.name
        ]
        self._variables = Variables(optimised.lines.source, variables)

    def launch(self, call: Launch) -> list[Clue]:
        self._variables.prepare(call)
        return super().launch(call)


class EmittedProgram(SimKernel):
    parameters: tuple[Parameter, ...] = ()  # its caller packs the arguments, by their `sizes`

    def __init__(self, source: EmittedSource) -> None:
        build = executable(source, "", module_of(source.ptx), source.name, None)
        super().__init__(build, lambda: None)
        build.image.globals.reset()
        self.sizes = [parameter.size for parameter in build.image.kernel.parameters]

    def launch(self, call: Launch) -> list[Clue]:
        if call.conditions.watch not in (Watch.LINES_OF_KERNELS, Watch.LINES_OF_FILES):
            return super().launch(call)
        watch_lines(self._optimised, call)
        return []
