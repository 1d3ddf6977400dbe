"""What a worker does to learn at which size an index wraps."""

from msgspec import Struct

from goldenkit.backends import BACKENDS
from goldenkit.check.buffers import Layout
from goldenkit.check.runner import Runner
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.phases import Phase
from goldenkit.core.results import CaseResult, Status
from goldenkit.core.structs import replace
from goldenkit.device.clues import KernelFaultError
from goldenkit.device.conditions import STANDARD_LAUNCHES, Watch
from goldenkit.device.launch import Readings
from goldenkit.device.session import Session, StartOverError, from_the_start
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import launch_case, runner_for
from goldenkit.workers.messages import Done

_WATCHING = replace(STANDARD_LAUNCHES[0], watch=Watch.INDICES)
_MARK = 1


class Sample(Struct, frozen=True):
    layout: Layout
    size: int  # in bytes, of all buffers, scratch too
    readings: Readings
    touches_buffers: bool  # its `launch` does, so that a large one would need the memory


def take_sample(given: TaskContext) -> Done:
    runner = runner_for(given)
    try:
        runner.launch(_WATCHING)
    except KernelFaultError as fault:
        return Done(CaseResult(given.case.id, Status.SKIP, (fault.finding,)))
    layout = Layout.of(runner.tensors)
    touches = runner.is_exposed and not _only_passes_buffers_to_triton(given, runner, layout)
    sample = Sample(layout, sum(span.size for span in runner.buffers), runner.readings, touches)
    return Done(CaseResult(given.case.id, Status.PASS), answer=sample)


def _only_passes_buffers_to_triton(given: TaskContext, runner: Runner, layout: Layout) -> bool:
    """The kernels of a dry run write nothing, so any change to an output is the work of `launch` itself."""
    if not runner.triton.has_kernels or runner.made_tensors:
        return False
    session = Session(given.backend, replace(_WATCHING, dry_run=True), given.backend.compile)
    _, buffers = layout.allocate(session)
    own = session.allocations[:]
    outputs = [each for each in own if each.span.name in runner.tensors.outputs]
    for output in outputs:
        output.mapping.fill(output.offset, output.span.size, _MARK)
    given.send(Phase("launch"))
    try:
        session.perform(lambda: launch_case(given.case, session, buffers))
    except (GoldenkitError, KernelFaultError, StartOverError):
        return False
    has_written = any((piece != _MARK).any() for output in outputs for piece in output.pieces())
    return not has_written and not any(scratch.exposed for scratch in session.allocations[len(own) :])


class LaunchLarge(Struct, frozen=True):
    """Launches a case on buffers of zeros: on a GPU really, and elsewhere as a dry run. It answers with Readings."""

    layout: Layout
    size: int  # bytes

    def __call__(self, given: TaskContext) -> Done:
        return from_the_start(lambda: self._attempt(given))

    def _attempt(self, given: TaskContext) -> Done:
        backend, layout, is_gpu = given.backend, self.layout, BACKENDS[given.options.backend].is_gpu
        if is_gpu and not (backend.comparer and backend.comparer.has_room(self.size)):
            raise UnsupportedError("it has no room")
        conditions = STANDARD_LAUNCHES[0] if is_gpu else replace(_WATCHING, dry_run=True)
        session = Session(backend, conditions, backend.compile)
        _, buffers = layout.allocate(session)
        given.send(Phase("launch"))
        try:
            session.perform(lambda: launch_case(given.case, session, buffers))
        except KernelFaultError as fault:
            return Done(CaseResult(given.case.id, Status.FAIL, (fault.finding,)), True, answer=session.readings)
        return Done(CaseResult(given.case.id, Status.PASS), answer=session.readings)
