"""The inputs of one case, and what each of its outputs must hold."""

import copy
from collections.abc import Mapping

from msgspec import Struct

from goldenkit.comparison.rules.expect import Expect, changed, form
from goldenkit.core.codec import byte_size
from goldenkit.core.dtypes import Array
from goldenkit.core.striding import Striding
from goldenkit.core.structs import replace


class Inputs(dict[str, Array]):
    """The values of a case's inputs, all row-major, and the layout that the kernel is to find some of them in."""

    def __init__(self, arrays: Mapping[str, Array], stridings: Mapping[str, Striding]) -> None:
        super().__init__(arrays)
        self.stridings = dict(stridings)

    def with_values(self, arrays: Mapping[str, Array]) -> "Inputs":
        return Inputs({**self, **arrays}, self.stridings)


class Tensors(Struct, frozen=True):
    """A case's data, by the names of `launch`'s arguments: "src0"; "output" or "output_val"."""

    inputs: Inputs
    outputs: dict[str, Expect]
    snapshots: frozenset[str] = frozenset()  # the outputs whose golden is what the kernel once gave
    unrecorded: frozenset[str] = frozenset()  # those of them that have only a placeholder so far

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

    def striding_of(self, name: str) -> Striding | None:
        """Returns the layout of an input, or of the input that an output updates, unless that is row-major."""
        start = self.outputs[name].start if name in self.outputs else name
        return self.inputs.stridings.get(start) if isinstance(start, str) else None

    def with_recordings(self, arrays: Mapping[str, Array]) -> "Tensors":
        """Makes those arrays the goldens of the snapshots that have none."""
        recorded = {name: changed(self.outputs[name], array=arrays[name]) for name in self.unrecorded}
        return replace(self, outputs=self.outputs | recorded, unrecorded=frozenset())

    def with_limits_of(self, other: "Tensors") -> "Tensors":
        """Takes over the limits of the outputs that `other` has in the same form and under the same rule."""
        outputs = dict(self.outputs)
        for name, theirs in other.outputs.items():
            ours = outputs.get(name)
            if ours and (form(ours.array), ours.rule) == (form(theirs.array), theirs.rule):
                outputs[name] = copy.copy(ours)
                outputs[name].limits = theirs.limits
        return replace(self, outputs=outputs)

    def under_rule(self, rule: str | None) -> "Tensors":
        if not rule:
            return self
        # Limits belong to the rule that they were measured for.
        others = {
            name: changed(each, rule=rule, limits=None) for name, each in self.outputs.items() if each.rule != rule
        }
        return replace(self, outputs=self.outputs | others)
