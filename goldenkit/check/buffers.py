"""Makes the buffers that some work receives."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.dtypes import Array, DType
from goldenkit.core.striding import Striding
from goldenkit.device.buffer import Allocation, Buffer
from goldenkit.device.session import Session


class Layout(Struct, frozen=True):
    """The form of the inputs and outputs, without their data."""

    dtypes: Mapping[str, DType]
    shapes: Mapping[str, tuple[int, ...]]
    stridings: Mapping[str, Striding]
    outputs: frozenset[str]
    in_place: Mapping[str, str]  # the output that each such input is

    @classmethod
    def of(cls, tensors: Tensors) -> "Layout":
        arrays = tensors.arrays
        return cls(
            {name: array.dtype for name, array in arrays.items()},
            {name: array.shape for name, array in arrays.items()},
            {name: striding for name in arrays if (striding := tensors.striding_of(name))},
            frozenset(tensors.outputs),
            tensors.in_place,
        )

    def allocate(
        self, session: Session, content: Callable[[str], Array | int | None] = lambda name: 0
    ) -> tuple[dict[str, Allocation], dict[str, Buffer]]:
        """Returns each name's allocation and buffer. `content` gives what `Session.allocate` is to fill one with."""
        allocations = {}
        for name, dtype in self.dtypes.items():
            if name not in self.in_place:
                is_input, striding = name not in self.outputs, self.stridings.get(name)
                allocations[name] = session.allocate(
                    name, dtype, self.shapes[name], content(name), is_input=is_input, striding=striding
                )
        allocations |= {name: allocations[output] for name, output in self.in_place.items()}
        buffers = {
            name: Buffer.whole(allocations[name], dtype, self.shapes[name]) for name, dtype in self.dtypes.items()
        }
        return allocations, buffers
