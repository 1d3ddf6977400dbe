"""The runtime's calls for arrays and texture objects, in one and two dimensions. sim/ptx/texture.cu reads them."""

import struct

import numpy as np
from msgspec import Struct

from goldenkit.core.kinds import Kind
from goldenkit.device.launchers.runtime import SUCCESS, fault, int_of, serves
from goldenkit.device.session import Session
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.runtime.transfers import TransferringRuntime

_ARRAY, _LINEAR, _PITCHED = 0, 2, 3  # values of cudaResourceType
_FLOAT = 2  # and one of cudaChannelFormatKind
_ALIGNMENT, _PITCH_ALIGNMENT = 256, 32
_TEXTURE = struct.Struct("2Q10I4f")  # as texture.cu has it


class Texels(Struct, frozen=True):
    address: int
    channels: tuple[int, ...]  # a cudaChannelFormatDesc: the bits of each of four, and their kind
    width: int
    height: int
    pitch: int

    @property
    def texel_bytes(self) -> int:
        return sum(self.channels[:4]) // 8


class TexturingRuntime(TransferringRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._arrays: dict[int, Texels] = {}

    @serves("cudaMallocArray")
    def _allocate_array(self, out: int, description: int, width: int, height: int, flags: int) -> int:
        if int_of(flags):
            raise self.lacking("cudaMallocArray for surfaces or gathers")
        channels = self.host.load(description, "5i")
        if not (pitch := width * sum(channels[:4]) // 8):
            return Status.INVALID_VALUE
        if not (status := self.allocate_as(None, out, pitch * max(height, 1))):
            (address,) = self.host.load(out, "Q")
            self._arrays[address] = Texels(address, channels, width, max(height, 1), pitch)
        return status

    @serves("cudaFreeArray")
    def _free_array(self, array: int) -> None:
        self.free(self._array(array).address if array else 0)
        self._arrays.pop(array, None)

    @serves("cudaGetChannelDesc")
    def _channels(self, out: int, array: int) -> None:
        self.host.store(out, "5i", *self._array(array).channels)

    @serves("cudaMemcpy2DToArray", "cudaMemcpy2DToArrayAsync")
    def _copy_rows_to_array(self, array: int, x: int, y: int, source: int, of: int, *rest: int) -> int:
        width, height, kind, stream = rest[:4]
        target, pitch = self._corner(array, x, y, width)
        return self._copy_with_array(stream, target, pitch, source, of, width, height, kind)

    @serves("cudaMemcpy2DFromArray", "cudaMemcpy2DFromArrayAsync")
    def _copy_rows_from_array(self, target: int, to: int, array: int, x: int, y: int, *rest: int) -> int:
        width, height, kind, stream = rest[:4]
        return self._copy_with_array(stream, target, to, *self._corner(array, x, y, width), width, height, kind)

    @serves("cudaMemcpyToArray", "cudaMemcpyToArrayAsync")
    def _copy_to_array(self, array: int, x: int, y: int, source: int, size: int, kind: int, stream: int) -> int:
        return self._copy_with_array(stream, self._corner(array, x, y)[0], size, source, size, size, 1, kind)

    @serves("cudaMemcpyFromArray", "cudaMemcpyFromArrayAsync")
    def _copy_from_array(self, target: int, array: int, x: int, y: int, size: int, kind: int, stream: int) -> int:
        return self._copy_with_array(stream, target, size, self._corner(array, x, y)[0], size, size, 1, kind)

    def _copy_with_array(self, stream: int, *rows: int) -> int:
        return self.copy_rows_in_turn(*(*rows, stream)) if self.called.endswith("Async") else self.copy_rows(*rows)

    def _corner(self, array: int, x: int, y: int, width: int = 0) -> tuple[int, int]:
        texels = self._array(array)
        if x + width > texels.pitch:
            raise fault(Kind.OUT_OF_BOUNDS, f"{self.called} in {self.caller} goes past the end of an array's rows")
        return texels.address + y * texels.pitch + x, texels.pitch

    def _array(self, handle: int) -> Texels:
        if handle not in self._arrays:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} an array that is freed or was never made")
        return self._arrays[handle]

    @serves("cudaCreateTextureObject")
    def _create_texture(self, out: int, resource: int, description: int, view: int) -> int:
        kind, address, *channels, size, height, pitch = self.host.load(resource, "iQ5i3Q")
        if view or kind not in (_ARRAY, _LINEAR, _PITCHED):
            raise self.lacking("cudaCreateTextureObject for mipmaps or with a view")
        texels = self._array(address) if kind == _ARRAY else Texels(address, tuple(channels), size, height, pitch)
        *bits, number_kind = texels.channels
        wrap_x, wrap_y, _, filters, scales, is_srgb, *border, is_normalised = self.host.load(description, "6i4fi")
        if is_srgb or number_kind > _FLOAT:
            raise self.lacking("cudaCreateTextureObject with that format")
        used = [each for each in bits if each]
        is_regular = len(set(used)) == 1 and len(used) != 3 and used[0] in (8, 16, 32)
        is_aligned = not address % _ALIGNMENT and not (kind == _PITCHED and pitch % _PITCH_ALIGNMENT)
        if not (is_regular and is_aligned) or (scales and used[0] == 32):
            return Status.INVALID_VALUE
        if filters and kind != _LINEAR and number_kind != _FLOAT and not scales:
            return Status.INVALID_FILTER
        extent = (size // texels.texel_bytes, 1) if kind == _LINEAR else (texels.width, texels.height)
        modes = (wrap_x, wrap_y, bool(filters), bool(scales), bool(is_normalised))
        data = _TEXTURE.pack(texels.address, texels.pitch, *extent, len(used), used[0], number_kind, *modes, *border)
        with self.device_memory(hidden=False):
            block = self.new_block(len(data))
            block.mapping.write(block.span.address - block.mapping.address, np.frombuffer(data, np.uint8))
        self.host.store(out, "Q", block.span.address)
        return SUCCESS

    @serves("cudaDestroyTextureObject")
    def _destroy_texture(self, handle: int) -> None:
        self.free(handle)

    @serves("cudaMemcpy3D", "cudaMemcpy3DAsync")
    def _copy_box(self, parameters: int, stream: int) -> int:
        statuses = (self._copy_with_array(stream, *rows) for rows in self.slices_of_box(parameters))
        return next(filter(None, statuses), SUCCESS)

    def slices_of_box(self, parameters: int) -> list[tuple[int, int, int, int, int, int, int]]:
        """Reads a cudaMemcpy3DParms, and returns the arguments of a cudaMemcpy2D for each slice."""
        *sides, width, height, depth, kind = self.host.load(parameters, "19Qi")
        width *= next((self._array(array).texel_bytes for array in (sides[0], sides[8]) if array), 1)

        def corner(side: list[int], z: int) -> tuple[int, int]:
            array, x, y, first, address, pitch, _, rows = side
            if array:
                return self._corner(array, x * self._array(array).texel_bytes, y, width)
            return address + ((first + z) * rows + y) * pitch + x, pitch or width

        return [(*corner(sides[8:], z), *corner(sides[:8], z), width, height, kind) for z in range(depth)]
