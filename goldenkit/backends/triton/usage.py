"""What the launches of one case have shown about its Triton kernels."""

from collections.abc import Callable

from msgspec import Struct, field


class TritonUsage(Struct):
    on_choice: Callable[[tuple[str, ...]], None]  # is told before an autotuned kernel runs, since that may hang
    configurations: int = 1  # the most that one of its autotuned kernels has
    tuned: set[str] = field(default_factory=set)  # the kernels that Triton's tuner would time
    has_kernels: bool = False
    has_temporaries: bool = False  # a kernel was given memory that is none of goldenkit's buffers
