"""`torch.cuda.CUDAGraph` on sim. An operator must run to have results, so a capture runs and is then undone."""

import sys
from typing import TYPE_CHECKING, Any, cast

import torch

from goldenkit.attach import current
from goldenkit.attach.imports import after_import
from goldenkit.attach.pytorch.library import load_device
from goldenkit.device.session import Session

if TYPE_CHECKING:
    from goldenkit.attach.pytorch.tensors import SimTensors

_MODES = ("global", "thread_local", "relaxed")


class CUDAGraph:
    def __init__(self, keep_graph: bool = False) -> None:
        self._handle = self._capture = 0
        self._device = load_device()

    def capture_begin(self, pool: object = None, capture_error_mode: str = "global", **ignored: object) -> None:
        device, session = self._device, cast(Session, current.session())
        if not (stream := device.library.gk_current_stream()):
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self._session, self._streams = session, cast("SimTensors", session.tensors).streams
        self._streams.watch()
        self._before = {block.serial: block.bytes.copy() for block in device.blocks()}
        self._streams.runtime.begin_capture(stream, _MODES.index(capture_error_mode), also_runs=True)
        self._capture = device.library.gk_begin_capture()

    def capture_end(self) -> None:
        device = self._device
        device.state.is_capturing = False
        for block in device.blocks():
            if block.serial in self._before:
                block.bytes[:] = self._before[block.serial]
            else:
                block.fill_with(device.state.poison)
        self._before = {}
        with self._session.watching():
            self._handle = self._streams.runtime.end_capture(device.library.gk_current_stream())

    def replay(self) -> None:
        if not self._handle:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self._streams.watch()
        with self._session.watching():
            self._streams.runtime.launch_graph(self._handle, self._device.library.gk_current_stream())

    def reset(self) -> None:
        if self._handle:
            self._streams.runtime.destroy_graph(self._handle)
        self._device.library.gk_drop_capture(self._capture)
        self._handle = self._capture = 0

    __del__ = reset

    def pool(self) -> tuple[int, int]:
        """No memory is used again here, so there is none to share."""
        return 0, 0

    def instantiate(self) -> None:
        """A graph is ready as soon as it is captured."""

    def register_generator_state(self, generator: Any) -> None:
        """Each replay draws from the generators as they are then."""


def install() -> None:
    torch.cuda.CUDAGraph = torch.cuda.graphs.CUDAGraph = CUDAGraph
    torch.cuda.graphs._graph_pool_handle = lambda: (0, 0)
    after_import("torch._inductor.compile_fx", _compile_without_graphs)


def _compile_without_graphs() -> None:
    """Those of mode="reduce-overhead" only save time, and need the real allocator's pools."""
    module: Any = sys.modules["torch._inductor.compile_fx"]
    module.cudagraphify = lambda model, *_, **__: model
