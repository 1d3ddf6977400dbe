"""Everything about a launch that a right kernel does not depend on."""

from enum import Enum, IntEnum

from msgspec import Struct

from goldenkit.core.dtypes import DType, scalar

# Names in `Conditions.zeroed`, beside those of outputs. The spaces keep them apart from any argument's name.
SCRATCH = "scratch memory"
SHARED = "shared memory"


class Poison(IntEnum):
    """The byte that fills memory nobody has written.

    One would not do: NaN shows in a sum but a maximum ignores it, and a large value shows in a maximum but not in
    a minimum.
    """

    ONES = 0xFF  # NaN, -1 or the unsigned maximum
    HIGH = 0x7B  # 1.3e36 in float32, 61280 in float16
    LOW = 0xF0  # -6e29 in float32, -10112 in float16


class Order(Enum):
    """How a backend without a GPU schedules threads and blocks. A GPU decides for itself."""

    FORWARD = "in forward order"
    REVERSE = "in reverse order"
    INTERLEAVED = "interleaved"


class Watch(Enum):
    """What a launch measures, in place of making its checks."""

    LINES_OF_KERNELS = "the lines that threads reach, of the kernels that are launched"
    LINES_OF_FILES = "the same, of every kernel in their files"
    INDICES = "how large the 32-bit steps to each index get"


class Replay(Enum):
    """The ways in which a launch with a conflict is run again. Each gives an outcome that the memory model allows."""

    STALE = "a read sees an older value, as the memory model allows"
    STALE_IN_REVERSE = "threads run in reverse order and a read sees an older value, as the memory model allows"
    REVERSE = "threads and blocks run in reverse order"
    HELD = "two accesses that nothing orders come the other way round"
    HELD_LATER = "two later accesses that nothing orders come the other way round"


class Witness(Struct, frozen=True):
    """A replay that gave other results than its launch."""

    kernel: str
    replay: Replay
    subjects: frozenset[str]  # of the conflicts that it is aimed at


class Conditions(Struct, frozen=True):
    poison: Poison
    flush_with_end: bool  # whether each buffer ends or starts at the edge of mapped memory
    order: Order
    zeroed: frozenset[str] = frozenset()  # cleared, not poisoned, to find out why a case failed
    shifted: frozenset[tuple[str, int]] = frozenset()  # buffers that start that many bytes past a page
    witness: Witness | None = None  # each launch that it applies to leaves that outcome in place of its usual one
    garbles: bool = False  # and then poisons the bytes in which the two differ, to see whether anything minds
    is_first: bool = False  # of the executions of some work, so it gets the checks that need be made only once
    watch: Watch | None = None
    dry_run: bool = False  # buffers are never filled or written, and only the blocks at the grid's corners run
    configuration: int = 0  # the one that each autotuned kernel takes, counting round its list
    pinned: str = ""  # or this one, in the kernel that has it
    tuning: bool = False  # an autotuned kernel first runs as Triton's tuner would run it
    stream_order: Order | None = None  # decides when queued work runs, if that is not to follow `order`

    def output_byte(self, name: str, dtype: DType) -> int:
        return self._byte(name, dtype, 0)

    def scratch_byte(self, dtype: DType) -> int:
        return self._byte(SCRATCH, dtype, 1)

    @property
    def tensor_poison(self) -> int:
        """The 16 bits that fill another library's new memory. The first is a NaN that no program would write."""
        byte = self._byte(SCRATCH, None, 1)
        return 0xFFA5 if byte == Poison.ONES else byte * 0x101

    @property
    def shared_byte(self) -> int:
        return self._byte(SHARED, None, 2)

    def slack_byte(self, buffer_number: int) -> int:
        return self._byte("", None, 3 + buffer_number % 8)

    def _byte(self, name: str, dtype: DType | None, variant: int) -> int:
        """Variants differ slightly, so that poison copied from one place into another counts as a write."""
        unsigned = dtype is not None and not dtype.names and scalar(dtype).kind in ("uint", "bool")
        if name in self.zeroed or (unsigned and self.poison is Poison.LOW):
            return 0
        return self.poison - (0 if self.poison is Poison.ONES else variant)


STANDARD_LAUNCHES = (
    Conditions(Poison.ONES, flush_with_end=True, order=Order.FORWARD, is_first=True),
    Conditions(Poison.HIGH, flush_with_end=False, order=Order.REVERSE),
    Conditions(Poison.LOW, flush_with_end=True, order=Order.INTERLEAVED),
)
