"""What a backend reports of a launch: the fault that ended it, and clues that may explain a wrong result."""

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto

from msgspec import Struct

from goldenkit.core.errors import UnstoppableError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding
from goldenkit.device.conditions import Witness
from goldenkit.device.spans import Span


class ClueKind(Enum):
    MISSING_BARRIER = auto()  # a load and a store of shared memory, with nothing between them
    CONFLICT = auto()  # any other two accesses that nothing orders, of which one is a store
    READ_OF_ATOMIC = auto()  # a plain load of what another thread updates atomically
    UNSET_SHARED = auto()
    UNSET_LOCAL = auto()
    ABSENT_LANE = auto()  # a shuffle from a lane that took no part
    INPUT_WRITE = auto()
    STREAMS = auto()  # work on two streams that nothing orders
    UNSET_GLOBAL = auto()  # a read of global memory that held its poison
    LEFT_UNWRITTEN = auto()  # the same by PyTorch, of a tensor that a kernel was given
    CONFIGURATION = auto()  # an autotuned kernel gives other results with it. A race, if they are far apart
    WITNESS = auto()  # a replay gave other results. It is a race unless the order of atomics may explain that
    OTHER_LAUNCHES_MAY_DIFFER = auto()  # as when atomics met, or some memory is not watched
    REVERSE_MAY_DIFFER = auto()  # atomics met only in shared memory, and none of them swaps
    UNCHECKED = auto()  # the search for races did not finish


TUNING = "tuning"  # the subject of a CONFIGURATION that is the first one again, after the tuner's own launches
CONFLICTS = (ClueKind.MISSING_BARRIER, ClueKind.CONFLICT, ClueKind.READ_OF_ATOMIC)


class Clue(Struct, frozen=True):
    """Something that a backend saw, which may explain a failure but is none by itself."""

    kind: ClueKind
    subject: str  # the buffer, or the two lines of a conflict where the backend can replay it
    describe: Callable[[], str]  # lazy, because finding source lines takes time
    is_race: bool = False  # by the memory model, and not only a flag that threads are meant to meet at
    lines: Callable[[], Hashable] = tuple  # the source lines that it is about, if its subject does not say
    witness: Witness | None = None
    details: tuple[str, ...] = ()  # on its launch, if that is not the present one

    @property
    def is_replayable(self) -> bool:
        return bool(self.subject) and self.kind in CONFLICTS


class KernelFaultError(UnstoppableError):
    """The kernel did something that ends the launch."""

    def __init__(
        self,
        finding: Finding,
        *,
        reworded: Callable[[str], Finding] | None = None,
        address: int = 0,
        buffers: Sequence[Span] = (),
    ) -> None:
        """`reworded` is for an overrun whose buffer `Backend.locate` may yet name. It takes the words for that."""
        super().__init__(finding.message)
        self.finding, self.reworded = finding, reworded
        self.address, self.buffers = address, buffers  # where the backend knows them


def with_clues(kind: Kind, message: str, lines: list[str]) -> Finding:
    return Finding(kind, ". ".join([message, *(line[0].upper() + line[1:] for line in lines[:1])]), tuple(lines[1:]))
