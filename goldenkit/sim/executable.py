"""One build of a kernel, decoded, and the description of a launch of it that the engine takes."""

import ctypes
import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from goldenkit.compile.source import KernelSource
from goldenkit.device.conditions import Order
from goldenkit.device.launch import Launch
from goldenkit.device.spans import Span, Spans
from goldenkit.sim.card import MULTIPROCESSORS, WARPS_EACH, cluster_of, resident_blocks
from goldenkit.sim.engine import abi
from goldenkit.sim.lines import Lines
from goldenkit.sim.narration import Narrator
from goldenkit.sim.ptx.decoding import decode
from goldenkit.sim.ptx.emitter import add_modifier
from goldenkit.sim.ptx.linking import DYNAMIC_SHARED, Globals, Image
from goldenkit.sim.ptx.operands import LAUNCH_REGISTERS
from goldenkit.sim.ptx.parser import Module


class Executable:
    def __init__(self, source: KernelSource, module: Module, symbol: str, sharing: "Globals | Executable") -> None:
        """`sharing` is the optimised build of the same kernel, unless this is that."""
        shared, twin = (sharing.image.globals, sharing) if isinstance(sharing, Executable) else (sharing, None)
        image = Image(module, module.functions[symbol], shared)
        self.image: Image = image
        self._limited_as: Image = twin.image if twin else image
        self.lines = Lines(source, image)
        functions = decode(image, self.lines.refusal)
        self._functions = (abi.Function * len(functions))(*functions)
        self._code = (abi.Instruction * len(image.code))(*image.code)
        self._slots = (abi.Slot * len(image.slots))(*image.slots)
        forms = {statement.form for statement in image.statements}
        self.signals = any(re.search("fence|membar|cas|exch|acq|release|volatile", form) for form in forms)
        self._waits_in_clusters = any(form.startswith("barrier.cluster") for form in forms)
        self._grid_barrier = (ctypes.c_uint32 * 4)()

    def prepare(self, call: Launch, pauses: Collection[int] = (), stale: Collection[int] = ()) -> Narrator:
        """Returns the launch with its narrator. Other warps get a turn after an access at one of the sites `pauses`."""
        image, code = self.image, self._code
        for parameter, data in zip(image.kernel.parameters, call.arguments, strict=True):
            image.write(parameter, data)
        # grid.sync() finds its counter through two special registers.
        self._grid_barrier[:] = [0] * 4
        barrier = Span("the grid's barrier", ctypes.addressof(self._grid_barrier), ctypes.sizeof(self._grid_barrier))
        upper, lower = divmod(barrier.address * call.cooperative, 2**32)
        all_shared = image.dynamic_shared + call.shared_bytes
        values = (*call.block, *call.grid, call.shared_bytes, all_shared, upper, lower, MULTIPROCESSORS, 0, WARPS_EACH)
        for name, value in zip(LAUNCH_REGISTERS, values, strict=True):
            image.storage.set_constant(name, value)
        if pauses or stale:
            code = type(code).from_buffer_copy(code)
            for instruction, statement in zip(code, image.statements, strict=True):
                if instruction.site in pauses and "[" in "".join(statement.operands):
                    instruction.flow = instruction.flow or abi.Flow.PAUSES
                if instruction.site in stale:
                    add_modifier(instruction, "stale")
        dynamic = Span(DYNAMIC_SHARED, abi.SHARED_WINDOW + image.dynamic_shared, call.shared_bytes)
        own = {span for span, _ in image.variables.values()}
        others = [
            *((span, abi.Space[variable.space.upper()]) for variable, (span, _) in image.variables.items()),
            *((span, abi.Space.GLOBAL) for span in image.globals.spans if span not in own),
            *((span, abi.Space.SHARED) for span in (*image.shared, dynamic)),
            *([(barrier, abi.Space.GLOBAL)] if call.cooperative else []),
        ]
        spans = call.buffers + Spans(span for span, _ in others)
        regions = np.zeros(len(spans), abi.Region)
        regions["address"], regions["size"] = spans.table[:, 0], spans.table[:, 1]
        regions["space"] = np.where(spans.table[:, 2], abi.Space.INPUT, abi.Space.GLOBAL)
        regions["space"][len(call.buffers) :] = [space for _, space in others]
        order = regions["address"].argsort(kind="stable")
        spans, regions = spans.selected(order), regions[order]
        constants = (ctypes.c_uint8 * len(image.storage.constants)).from_buffer(image.storage.constants)
        launch = abi.Request(
            code=code,
            functions=self._functions,
            slots=self._slots,
            constants=ctypes.addressof(constants),
            regions=regions.ctypes.data_as(ctypes.POINTER(abi.Region)),
            function_count=len(self._functions),
            region_count=len(regions),
            register_bytes=image.storage.register_bytes,
            constant_bytes=len(constants),
            shared_bytes=all_shared,
            grid=call.grid,
            block=call.block,
            cluster=cluster_of(self.lines.source.name, image.kernel, call),
            waits_in_clusters=self._waits_in_clusters,
            poison=call.conditions.shared_byte,
            local_poison=call.conditions.shared_byte,
            resident_blocks=resident_blocks(self.lines.source.name, self._limited_as, call),
            cooperative=call.cooperative,
            order=list(Order).index(call.conditions.order),
            unoptimised=image.module.is_unoptimised,
            most_steps=2**64 - 1,
            staling=bool(stale),
        )
        if call.footprint is not None:
            for number in np.flatnonzero(regions["space"] < abi.Space.PARAM):
                span = spans[number]
                regions["marks"][number] = call.footprint.setdefault(span, np.zeros(span.size, np.uint8)).ctypes.data
        return Narrator(self.lines, call, launch, spans, regions)


module_of = lru_cache(maxsize=32)(Module)


@lru_cache(maxsize=64)
def executable(
    source: KernelSource, files_digest: str, module: Module, symbol: str, sharing: Globals | Executable | None
) -> Executable:
    """With nothing to share, the kernel gets variables of its own."""
    return Executable(source, module, symbol, sharing or Globals(module))
