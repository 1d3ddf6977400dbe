"""What a worker does to learn at which size an index wraps."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from goldenkit.backends.buffer import Buffer
from goldenkit.backends.conditions import STANDARD_LAUNCHES, Watch
from goldenkit.backends.device import Device
from goldenkit.backends.interface import KernelFaultError, Readings
from goldenkit.backends.registry import BACKENDS
from goldenkit.backends.session import Session, StartOverError, from_the_start
from goldenkit.core.dtypes import DType
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.results import CaseResult, Status
from goldenkit.formats.striding import Striding
from goldenkit.run.rig import Rig
from goldenkit.run.tasks import rig_for
from goldenkit.workers.messages import Assignment, Done, Phase

_WATCHING = replace(STANDARD_LAUNCHES[0], watch=Watch.INDICES)
_MARK = 1


class Layout(Struct, frozen=True):
    """The buffers of a case, without their data."""

    dtypes: Mapping[str, DType]
    shapes: Mapping[str, tuple[int, ...]]
    in_place: Mapping[str, str]  # the output that each such input is
    stridings: Mapping[str, Striding]

    def allocate(self, session: Session) -> dict[str, Buffer]:
        """Returns buffers of zeros."""
        buffers = {}
        for name, dtype in self.dtypes.items():
            if name not in self.in_place:
                allocation = session.allocate(name, dtype, self.shapes[name], 0, striding=self.stridings.get(name))
                buffers[name] = Buffer.whole(allocation, dtype, self.shapes[name])
        return buffers | {name: buffers[output] for name, output in self.in_place.items()}


class Sample(Struct, frozen=True):
    layout: Layout
    size: int  # in bytes, of all buffers, scratch too
    readings: Readings
    touches_buffers: bool  # its `launch` does, so that a large one would need the memory


def take_sample(given: Assignment) -> Done:
    rig = rig_for(given)
    try:
        rig.launch(_WATCHING)
    except KernelFaultError as fault:
        return Done(CaseResult(given.case.id, Status.SKIP, (fault.finding,)))
    arrays = rig.tensors.arrays.items()
    stridings = {name: striding for name, _ in arrays if (striding := rig.tensors.striding_of(name))}
    layout = Layout({n: a.dtype for n, a in arrays}, {n: a.shape for n, a in arrays}, rig.tensors.in_place, stridings)
    touches = rig.is_exposed and not _only_passes_buffers_to_triton(given, rig, layout)
    sample = Sample(layout, sum(span.size for span in rig.buffers), rig.readings, touches)
    return Done(CaseResult(given.case.id, Status.PASS), answer=sample)


def _only_passes_buffers_to_triton(given: Assignment, rig: Rig, layout: Layout) -> bool:
    """The kernels of a hollow launch write nothing, so any change to an output is the work of `launch` itself."""
    if not rig.triton.has_kernels or rig.triton.has_temporaries:
        return False
    session = Session(given.backend, replace(_WATCHING, hollow=True), given.backend.compile)
    buffers = layout.allocate(session)
    own = session.allocations[:]
    outputs = [each for each in own if each.span.name in rig.tensors.outputs]
    for output in outputs:
        output.mapping.fill(output.offset, output.span.size, _MARK)
    given.send(Phase("launch"))
    try:
        session.perform(lambda: given.case.launch(Device(session, given.case.module.directory), buffers))
    except (GoldenkitError, KernelFaultError, StartOverError):
        return False
    has_written = any((piece != _MARK).any() for output in outputs for piece in output.pieces())
    return not has_written and not any(scratch.exposed for scratch in session.allocations[len(own) :])


class LaunchLarge(Struct, frozen=True):
    """Launches a case on buffers of zeros: really on a GPU, and otherwise hollow. It answers with the Readings."""

    layout: Layout
    size: int  # bytes

    def __call__(self, given: Assignment) -> Done:
        return from_the_start(lambda: self._attempt(given))

    def _attempt(self, given: Assignment) -> Done:
        backend, layout, is_gpu = given.backend, self.layout, BACKENDS[given.options.backend].is_gpu
        if is_gpu and not (backend.comparer and backend.comparer.has_room(self.size)):
            raise UnsupportedError("it has no room")
        conditions = STANDARD_LAUNCHES[0] if is_gpu else replace(_WATCHING, hollow=True)
        session = Session(backend, conditions, backend.compile)
        buffers = layout.allocate(session)
        given.send(Phase("launch"))
        try:
            session.perform(lambda: given.case.launch(Device(session, given.case.module.directory), buffers))
        except KernelFaultError as fault:
            return Done(CaseResult(given.case.id, Status.FAIL, (fault.finding,)), True, answer=session.readings)
        return Done(CaseResult(given.case.id, Status.PASS), answer=session.readings)
