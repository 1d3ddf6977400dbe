"""A kernel that `dev.kernel` launches, with its parameters and variables."""

from collections.abc import Callable
from functools import partial

from goldenkit.backends.interface import Clue, KernelCall, Variable
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.kernel import SimKernel
from goldenkit.backends.sim.linking import initial_bytes
from goldenkit.backends.sim.ptx import Variable as PtxVariable
from goldenkit.backends.variables import Variables
from goldenkit.cudasrc.elf import stable_name
from goldenkit.cudasrc.signature import read_signature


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

    def launch(self, call: KernelCall) -> list[Clue]:
        self._variables.prepare(call)
        return super().launch(call)
