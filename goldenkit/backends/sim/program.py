"""One kernel, decoded for the engine, and its launches."""

import ctypes
import math
import re
from functools import partial

import numpy as np

from goldenkit.backends.conditions import Order
from goldenkit.backends.interface import Clue, KernelCall, Span
from goldenkit.backends.sim import engine
from goldenkit.backends.sim.decoding import decode
from goldenkit.backends.sim.linking import DYNAMIC_SHARED, MOST_SHARED, Image, initial_bytes
from goldenkit.backends.sim.narration import Narrator
from goldenkit.backends.sim.operands import LAUNCH_REGISTERS
from goldenkit.backends.sim.ptx import Module
from goldenkit.backends.sim.ptx import Variable as PtxVariable
from goldenkit.backends.variables import Variable, Variables
from goldenkit.core.errors import LaunchError
from goldenkit.cudasrc.signature import Parameter, read_signature
from goldenkit.cudasrc.source import KernelSource

# Those of an H100.
_MULTIPROCESSORS, _THREADS_EACH, _BLOCKS_EACH = 132, 2048, 32


class SimProgram:
    def __init__(self, source: KernelSource, module: Module, symbol: str, notes: tuple[str, ...] = ()) -> None:
        self.notes, self._name, self._narrator = notes, source.name, Narrator(source, module)
        self._image = image = Image(module, symbol)
        self._functions = decode(image, self._narrator.refusal)
        self._code = (engine.Instruction * len(image.code))(*image.code)
        self._static_shared = sum(span.size for span in image.shared)
        own = ((variable, span) for variable, (span, _) in image.variables.items() if variable.space != "param")
        self._variables = Variables(source, [Variable(s.name, s.size, partial(image.write, v)) for v, s in own])

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        variables = (each for each in self._image.module.globals.values() if isinstance(each, PtxVariable))
        return read_signature(initial_bytes(next(v for v in variables if "gk_signature" in v.name), self._image))

    def launch(self, call: KernelCall) -> list[Clue]:
        image, resident = self._image, self._resident_blocks(call)
        self._variables.fill(call.variables)
        for parameter, data in zip(image.kernel.parameters, call.arguments, strict=True):
            image.write(parameter, data)
        # grid.sync() finds its counter through two special registers.
        workspace = np.zeros(4, np.uint32)
        upper, lower = divmod(workspace.ctypes.data * call.cooperative, 2**32)
        values = (*call.block, *call.grid, call.shared_bytes, upper, lower, _MULTIPROCESSORS, 0)
        for name, value in zip(LAUNCH_REGISTERS, values, strict=True):
            image.storage.set_launch_register(name, value)
        spans = [
            *call.buffers,
            *(span for span, _ in image.variables.values()),
            *image.shared,
            Span("dynamic shared memory", engine.SHARED_WINDOW + DYNAMIC_SHARED, call.shared_bytes),
            *[Span("the grid's barrier", workspace.ctypes.data, workspace.nbytes)] * call.cooperative,
        ]
        spans.sort(key=lambda span: span.address)
        constants = np.frombuffer(bytes(image.storage.constants), np.uint8)
        launch = engine.Launch(
            code=self._code,
            functions=(engine.Function * len(self._functions))(*self._functions),
            slots=(engine.Slot * len(image.slots))(*image.slots),
            constants=ctypes.c_void_p(constants.ctypes.data),
            regions=(engine.Region * len(spans))(*((span.address, span.size) for span in spans)),
            function_count=len(self._functions),
            region_count=len(spans),
            register_bytes=image.storage.register_bytes,
            shared_bytes=image.shared_end,
            grid=call.grid,
            block=call.block,
            poison=call.conditions.shared_byte,
            resident_blocks=resident,
            cooperative=call.cooperative,
            order=list(Order).index(call.conditions.order),
        )
        engine.load_engine().run(launch)
        if launch.stop:
            raise self._narrator.fault(launch, image.statements[launch.instruction], call, spans)
        return [
            Clue("input-write", span.name, partial(self._writer, region.first_write - 1))
            for span, region in zip(spans, launch.regions, strict=False)
            if span.is_input and region.first_write
        ]

    def _writer(self, instruction: int) -> str:
        return f"by {self._name}{self._narrator.at(self._image.statements[instruction])}"

    def _resident_blocks(self, call: KernelCall) -> int:
        """Returns how many blocks the card holds at once, or raises LaunchError if it would refuse the launch."""
        threads, blocks, shared = math.prod(call.block), math.prod(call.grid), call.shared_bytes + self._static_shared
        if shared > MOST_SHARED:
            raise LaunchError(
                f"{self._name}: shared_mem={call.shared_bytes} is more than a block can have "
                f"({MOST_SHARED - self._static_shared} bytes)."
            )
        for kind, numbers in re.findall(r"\.(maxntid|reqntid)([\d,\s]+)", self._image.kernel.directives):
            bound = (*map(int, numbers.split(",")), 1, 1)[:3]
            if threads > math.prod(bound) or (kind == "reqntid" and call.block != bound):
                raise LaunchError(
                    f"{self._name} cannot be launched with block {call.block}: its __launch_bounds__ are for "
                    f"{math.prod(bound)} threads."
                )
        most = _MULTIPROCESSORS * min(_BLOCKS_EACH, _THREADS_EACH // threads, MOST_SHARED // max(shared, 1))
        if call.cooperative and blocks > most:
            raise call.too_many_blocks(self._name, most)
        return most
