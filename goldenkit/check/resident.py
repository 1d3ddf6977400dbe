"""Keeps a large case's inputs and goldens on the device, so that a launch which passes moves no data to the host."""

from collections.abc import Mapping

from goldenkit.comparison.rules.expect import Expect
from goldenkit.comparison.rules.language import parse_rule
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.codec import encode
from goldenkit.device.buffer import Allocation
from goldenkit.device.interface import DeviceComparer

_WORTHWHILE = 8 << 20  # bytes
# The copies, the buffers of this launch, those kept from two earlier ones, and room for scratch.
_MEMORY_NEEDED = 5


class Resident:
    def __init__(self, comparer: DeviceComparer, tensors: Tensors) -> None:
        self._comparer, self._tensors = comparer, tensors
        self._inputs = {name: comparer.upload(encode(array)) for name, array in tensors.inputs.items()}
        self._goldens = {name: comparer.upload(encode(expect.array)) for name, expect in tensors.outputs.items()}

    @classmethod
    def if_worthwhile(cls, comparer: DeviceComparer | None, tensors: Tensors) -> "Resident | None":
        if not comparer or not all(map(_is_plain, tensors.outputs.values())):
            return None
        if tensors.unrecorded or tensors.inputs.stridings:
            return None
        size = tensors.nbytes
        return cls(comparer, tensors) if size >= _WORTHWHILE and comparer.has_room(_MEMORY_NEEDED * size) else None

    def restore(self, allocations: Mapping[str, Allocation]) -> None:
        """Fills each input's allocation."""
        for name, original in self._inputs.items():
            self._comparer.copy(allocations[name].span.address, original.address, allocations[name].span.size)

    def clear(self, inputs: Mapping[str, Allocation], outputs: Mapping[str, Allocation]) -> dict[str, float] | None:
        """Returns the tolerance that each output used, if all surely pass and the inputs are unchanged."""
        for name, allocation in inputs.items():
            if not self._comparer.identical(allocation.span.address, self._inputs[name].address, allocation.span.size):
                return None
        shares = {}
        for name, expect in self._tensors.outputs.items():
            output, golden = outputs[name].span.address, self._goldens[name].address
            rule = parse_rule(expect.rule)
            used = self._comparer.tolerance_used(output, golden, expect.array.dtype, expect.array.size, rule)
            if used is None:
                return None
            shares[name] = used
        return shares


def _is_plain(expect: Expect) -> bool:
    options = expect.atol, expect.where, expect.untouched, expect.groups
    return isinstance(expect.rule, str) and all(option is None for option in options)
