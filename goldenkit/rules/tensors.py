"""The inputs of one case, and what each of its outputs must hold."""

import copy
from dataclasses import dataclass

from goldenkit.core.dtypes import Array
from goldenkit.formats.codec import byte_size
from goldenkit.rules.expect import Expect, changed, form


@dataclass(frozen=True)
class Tensors:
    """A case's data, by the names of `launch`'s arguments: "src0"; "output" or "output_val"."""

    inputs: dict[str, Array]
    outputs: dict[str, Expect]

    @property
    def arrays(self) -> dict[str, Array]:
        """The inputs, and each output's golden."""
        return self.inputs | {name: expect.array for name, expect in self.outputs.items()}

    @property
    def nbytes(self) -> int:
        return sum(byte_size(array.dtype, array.shape) for array in self.arrays.values())

    @property
    def in_place(self) -> dict[str, str]:
        """Each input that a kernel updates, with the output that it becomes."""
        return {expect.start: name for name, expect in self.outputs.items() if isinstance(expect.start, str)}

    def start_of(self, output: str) -> Array | None:
        """Returns what the output holds before a launch, or None if that is poison."""
        start = self.outputs[output].start
        return self.inputs[start] if isinstance(start, str) else start

    def with_limits_of(self, other: "Tensors") -> "Tensors":
        """Takes over the limits of rule `auto` from the outputs that `other` has in the same form."""
        outputs = dict(self.outputs)
        for name, theirs in other.outputs.items():
            if theirs.limits is not None and name in outputs and form(outputs[name].array) == form(theirs.array):
                outputs[name] = copy.copy(outputs[name])
                outputs[name].limits = theirs.limits
        return Tensors(self.inputs, outputs)

    def under_rule(self, rule: str | None) -> "Tensors":
        if not rule:
            return self
        return Tensors(self.inputs, {name: changed(expect, rule=rule) for name, expect in self.outputs.items()})
