"""A kernel that `dev.kernel` launches, with its parameters and variables."""

from collections.abc import Callable
from functools import partial

from goldenkit.backends.interface import Clue, KernelCall
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.kernel import SimKernel
from goldenkit.backends.sim.linking import initial_bytes
from goldenkit.backends.sim.ptx import Variable as PtxVariable
from goldenkit.backends.variables import Variable, Variables
from goldenkit.cudasrc.signature import read_signature


class SimProgram(SimKernel):
    def __init__(self, optimised: Executable, unoptimised: Callable[[], Executable], notes: tuple[str, ...]) -> None:
        super().__init__(optimised, unoptimised, notes)
        image = optimised.image
        image.globals.reset()
        signature = next(each for name, each in image.module.globals.items() if "gk_signature" in name)
        assert isinstance(signature, PtxVariable)
        self.parameters = read_signature(initial_bytes(signature, image))
        own = ((variable, span) for variable, (span, _) in image.variables.items() if variable.space != "param")
        variables = [Variable(span.name, span.size, partial(image.write, variable)) for variable, span in own]
        self._variables = Variables(optimised.lines.source, variables)

    def launch(self, call: KernelCall) -> list[Clue]:
        self._variables.fill(call.variables)
        return super().launch(call)
