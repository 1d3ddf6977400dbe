"""One build of a kernel, decoded, and the request for a launch of it that the engine takes."""

import ctypes
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache

import numpy as np

from goldenkit.compile.emitted import EmittedSource
from goldenkit.compile.source import KernelSource
from goldenkit.device.launch import Launch
from goldenkit.device.spans import Span, Spans
from goldenkit.sim.card import MULTIPROCESSORS, WARPS_EACH, Fit
from goldenkit.sim.engine import abi
from goldenkit.sim.lines import Lines
from goldenkit.sim.narration import Run
from goldenkit.sim.ptx.decoding import decode
from goldenkit.sim.ptx.emitter import add_modifier, has_modifier
from goldenkit.sim.ptx.linking import DYNAMIC_SHARED, Globals, Image
from goldenkit.sim.ptx.operands import LAUNCH_REGISTERS
from goldenkit.sim.ptx.parser import Module

_SPACES = {"global": abi.Space.GLOBAL, "const": abi.Space.CONSTANT, "param": abi.Space.PARAMETER}
_LEAST_FRAME = 8  # bytes of a GPU's stack, for the address to return to


class Executable:
    def __init__(self, source: KernelSource, module: Module, symbol: str, sharing: "Globals | Executable") -> None:
        """`sharing` is the optimised build of the same kernel, unless this is that."""
        shared, twin = (sharing.image.globals, sharing) if isinstance(sharing, Executable) else (sharing, None)
        image = Image(module, module.functions[symbol], shared)
        self.image: Image = image
        self.lines = Lines(source, image)
        functions = decode(image, self.lines.refusal)
        self.fit: Fit = twin.fit if twin else Fit(source, image)
        self._functions = (abi.Function * len(functions))(*functions)
        self.code = (abi.Instruction * len(image.code))(*image.code)
        self._slots = (abi.Slot * len(image.slots))(*image.slots)
        self.forms = {statement.form for function in image.functions for statement in function.statements}
        self.has_local_arrays = any(each.space == "local" for function in image.functions for each in function.frame)
        self.swaps_atomically = any(".cas." in form or ".exch." in form for form in self.forms)
        self.uses_heap = not {"malloc", "free"}.isdisjoint(name for _, name in image.calls())
        self._grid_barrier = (ctypes.c_uint32 * 4)()
        self._strong = [number for number, each in enumerate(self.code) if has_modifier(each, "strong")]
        self._sites = np.array([each.site for each in self.code])
        self._may_wait = any(has_modifier(self.code[number], "listens") for number in self._strong)
        if not twin and image.may_recurse():
            for function, decoded in zip(image.functions[1:], self._functions[1:], strict=True):
                decoded.stack_bytes = max(self.fit.resources.stack_frames.get(function.name, 0), _LEAST_FRAME)

    @cached_property
    def _template(self) -> bytes:
        """The part of a request that is the same in every launch."""
        image, forms = self.image, self.forms
        sets_registers = not image.module.is_unoptimised and any(form.startswith("setmaxnreg") for form in forms)
        strong = (self.code[number] for number in self._strong)
        return bytes(
            abi.Request(
                code=self.code,
                functions=self._functions,
                slots=self._slots,
                constants=ctypes.addressof(ctypes.c_char.from_buffer(image.storage.constants)),
                function_count=len(self._functions),
                register_bytes=image.storage.register_bytes,
                constant_bytes=len(image.storage.constants),
                waits_in_clusters=any(form.startswith("barrier.cluster") for form in forms),
                uses_heap=self.uses_heap,
                has_listeners=any(has_modifier(each, "used") or has_modifier(each, "loads") for each in strong),
                unoptimised=image.module.is_unoptimised,
                by_triton=isinstance(self.lines.source, EmittedSource) and self.lines.source.by_triton,
                registers=self.fit.resources.registers if sets_registers and self.fit.resources.heeds_setmaxnreg else 0,
                most_steps=2**64 - 1,
            )
        )

    def prepare(self, call: Launch) -> Run:
        """Returns a run of the launch with no check switched on, and sets the kernel's parameters for it."""
        image, request = self.image, abi.Request.from_buffer_copy(self._template)
        request.cluster = self.fit.cluster(call)
        request.resident_blocks = self.fit.resident_blocks(call, may_wait=self._may_wait)
        request.grid, request.block, request.cooperative = call.grid, call.block, call.cooperative
        request.shared_bytes = image.dynamic_shared + call.shared_bytes
        request.stack_limit, request.heap_limit = call.limits.stack_bytes, call.limits.heap_bytes
        request.poison = request.local_poison = call.conditions.shared_byte
        request.order, request.seconds = abi.Order[call.conditions.order.name], call.seconds
        for parameter, data in zip(image.kernel.parameters, call.arguments, strict=True):
            image.write(parameter, data)
        # grid.sync() finds its counter through two special registers.
        self._grid_barrier[:] = [0] * 4
        barrier = Span("the grid's barrier", ctypes.addressof(self._grid_barrier), ctypes.sizeof(self._grid_barrier))
        upper, lower = divmod(barrier.address if call.cooperative else 0, 2**32)
        total_shared = self.fit.static_shared + call.shared_bytes
        values = (
            *call.block,
            *call.grid,
            call.shared_bytes,
            total_shared,
            upper,
            lower,
            MULTIPROCESSORS,
            0,
            WARPS_EACH,
        )
        for name, value in zip(LAUNCH_REGISTERS, values, strict=True):
            image.storage.set_constant(name, value)
        run = Run(self.lines, call, request, *self._regions(call, barrier))
        request.regions, request.region_count = run.regions.ctypes.data, len(run.regions)
        return run

    def pause_after_strong_accesses(self, run: Run) -> None:
        """Gives other warps a turn after each atomic or volatile access, for one run."""
        self.change(run, self._strong, _pause_after)

    def _regions(self, call: Launch, barrier: Span) -> tuple[Spans, np.ndarray[tuple[int], np.dtype[np.void]]]:
        image = self.image
        dynamic = Span(DYNAMIC_SHARED, abi.SHARED_WINDOW + image.dynamic_shared, call.shared_bytes)
        others = dict.fromkeys([*image.globals.spans, *([barrier] if call.cooperative else [])], abi.Space.GLOBAL)
        others |= {span: _SPACES[variable.space] for variable, (span, _) in image.variables.items()}
        others |= dict.fromkeys((*image.shared, dynamic), abi.Space.SHARED)
        spans = call.buffers + Spans(others)
        regions = np.zeros(len(spans), _REGION)
        regions["address"], regions["size"], is_input, regions["poison"], regions["poison_unit"] = spans.table.T
        regions["space"] = np.where(is_input, abi.Space.INPUT, abi.Space.GLOBAL)
        regions["space"][len(call.buffers) :] = [*others.values()]
        order = regions["address"].argsort(kind="stable")
        return spans.selected(order), regions[order]

    def change(self, run: Run, numbers: Collection[int], change: Callable[[abi.Instruction], object]) -> None:
        """Has one run use a copy of the code in which those instructions are changed."""
        if run.code is None:
            run.request.code = run.code = type(self.code).from_buffer_copy(self.code)
        for number in numbers:
            change(run.code[number])

    def mark(self, run: Run, sites: Collection[int], modifier: str) -> None:
        """Gives a modifier to all instructions from those places in the source, for one run."""
        numbers = np.flatnonzero(np.isin(self._sites, [*sites]))
        self.change(run, numbers.tolist(), lambda instruction: add_modifier(instruction, modifier))


def _pause_after(instruction: abi.Instruction) -> None:
    instruction.flow = abi.Flow.PAUSES


_REGION = np.dtype(abi.Region)
module_of = lru_cache(maxsize=32)(Module)


@lru_cache(maxsize=256)
def executable(
    source: KernelSource, files_digest: str, module: Module, symbol: str, sharing: Globals | Executable | None
) -> Executable:
    """With nothing to share, the kernel gets variables of its own."""
    return Executable(source, module, symbol, sharing or Globals(module))
