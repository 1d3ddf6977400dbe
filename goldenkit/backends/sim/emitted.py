"""A kernel that comes as PTX from another compiler. It has no build with -G to rehearse, or to count lines in."""

from goldenkit.backends.conditions import Watch
from goldenkit.backends.interface import Clue, KernelCall
from goldenkit.backends.sim.decoded import executable, module_of
from goldenkit.backends.sim.kernel import SimKernel
from goldenkit.backends.sim.watching import watch_lines
from goldenkit.cudasrc.emitted import EmittedSource
from goldenkit.cudasrc.signature import Parameter


class EmittedProgram(SimKernel):
    parameters: tuple[Parameter, ...] = ()  # its caller packs the arguments, by their `sizes`

    def __init__(self, source: EmittedSource) -> None:
        build = executable(source, "", module_of(source.ptx), source.name, None)
        super().__init__(build, lambda: None)
        build.image.globals.reset()
        self.sizes = [parameter.size for parameter in build.image.kernel.parameters]

    def launch(self, call: KernelCall) -> list[Clue]:
        if call.conditions.watch not in (Watch.LINES_OF_KERNELS, Watch.LINES_OF_FILES):
            return super().launch(call)
        watch_lines(self._optimised, call)
        return []
