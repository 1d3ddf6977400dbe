"""The one dtype table, and the records built from its types."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from goldenkit.core.errors import InvalidValueError
from goldenkit.core.version import installed_version
from goldenkit.core.words import did_you_mean

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]


class Scalar(Struct, frozen=True, dict=True):
    """One element type. NumPy's own `kind` cannot tell ml_dtypes' floats from its integers."""

    name: str
    kind: Literal["float", "complex", "int", "uint", "bool"]
    bits: int
    ctype: str  # what a kernel's pointer points at; for four-bit types that is a pair
    eps: float = 0.0  # of the default rule; 0 compares exactly
    spellings: str = ""

    @cached_property
    def dtype(self) -> DType:
        library = self._library
        if not hasattr(library, self.name):
            raise InvalidValueError(f"ml_dtypes {library.__version__} has no {self.name}. Install 0.7 or later.")
        kind: type[np.generic] = getattr(library, self.name)
        return np.dtype(kind)

    @cached_property
    def limits(self) -> Any:
        """NumPy's `finfo` or `iinfo` of the type."""
        return (self._library.finfo if self.inexact else self._library.iinfo)(self.dtype)

    @property
    def _library(self) -> Any:
        # Only cases with its types should wait for it to load.
        return np if hasattr(np, self.name) else import_module("ml_dtypes")

    @property
    def inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @property
    def packed(self) -> bool:
        return self.bits == 4


_BYTE = "unsigned char"
_ALL = (
    Scalar("float64", "float", 64, "double", 1e-7, "double fp64 f64"),
    Scalar("float32", "float", 32, "float", 1e-4, "float single fp32 f32"),
    Scalar("float16", "float", 16, "__half", 1e-3, "half fp16 f16"),
    Scalar("bfloat16", "float", 16, "__nv_bfloat16", 8e-3, "bf16 nv_bfloat16"),
    Scalar("float8_e4m3fn", "float", 8, "__nv_fp8_e4m3", spellings="e4m3 fp8_e4m3 float8e4m3 nv_fp8_e4m3"),
    Scalar("float8_e5m2", "float", 8, "__nv_fp8_e5m2", spellings="bf8 nv_fp8_e5m2"),
    Scalar("float8_e8m0fnu", "float", 8, "__nv_fp8_e8m0", spellings="e8m0 fp8_e8m0 float8e8m0 nv_fp8_e8m0"),
    Scalar("float8_e3m4", "float", 8, _BYTE),
    Scalar("float8_e4m3", "float", 8, _BYTE),
    Scalar("float8_e4m3fnuz", "float", 8, _BYTE),
    Scalar("float8_e4m3b11fnuz", "float", 8, _BYTE),
    Scalar("float8_e5m2fnuz", "float", 8, _BYTE),
    Scalar("float8_e5m3fnu", "float", 8, _BYTE),
    Scalar("float6_e2m3fn", "float", 6, "__nv_fp6_e2m3", spellings="e2m3 fp6_e2m3"),
    Scalar("float6_e3m2fn", "float", 6, "__nv_fp6_e3m2", spellings="e3m2 fp6_e3m2"),
    Scalar("float4_e2m1fn", "float", 4, "__nv_fp4x2_e2m1", spellings="fp4 e2m1 fp4_e2m1"),
    Scalar("complex128", "complex", 128, "double2", 1e-7, "c128"),
    Scalar("complex64", "complex", 64, "float2", 1e-4, "c64"),
    Scalar("int64", "int", 64, "long long", spellings="long longlong i64 s64"),
    Scalar("int32", "int", 32, "int", spellings="int i32 s32"),
    Scalar("int16", "int", 16, "short", spellings="short i16 s16"),
    Scalar("int8", "int", 8, "signed char", spellings="char signedchar i8 s8"),
    Scalar("int4", "int", 4, _BYTE, spellings="i4 s4"),
    Scalar("uint64", "uint", 64, "unsigned long long", spellings="unsignedlong unsignedlonglong u64"),
    Scalar("uint32", "uint", 32, "unsigned int", spellings="unsigned unsignedint uint u32"),
    Scalar("uint16", "uint", 16, "unsigned short", spellings="unsignedshort ushort u16"),
    Scalar("uint8", "uint", 8, _BYTE, spellings="unsignedchar uchar u8"),
    Scalar("uint4", "uint", 4, _BYTE, spellings="u4"),
    Scalar("bool", "bool", 8, "bool"),
)
TABLE = {row.name: row for row in _ALL}
TORCH_PAIR = "float4_e2m1fn_x2"  # PyTorch counts two four-bit values as one element


def _folded(spelling: str) -> str:
    return re.sub(r"^(np|numpy|torch|ml_dtypes)\.|_t$|[\s_-]", "", spelling.strip().lower())


def _spellings() -> dict[str, Scalar]:
    derived = {
        _folded(spelling): row
        for row in TABLE.values()
        for spelling in (row.name, row.name.rpartition("_")[2], row.name.replace("float", "fp", 1))
    }
    # The listed ones win: to CUDA, "e4m3" is NumPy's float8_e4m3fn.
    return derived | {_folded(spelling): row for row in TABLE.values() for spelling in row.spellings.split()}


_SPELLINGS = _spellings()


def scalar(dtype: DType) -> Scalar:
    row = TABLE.get(dtype.type.__name__) or TABLE.get(dtype.name)  # the name is slow to make
    if row is None:
        raise InvalidValueError(f"dtype {dtype} is not supported. Use a number type, bool, or a record of those.")
    return row


def resolve(spec: object) -> DType:
    """The native-order dtype that a spelling, NumPy or PyTorch type, or record description stands for."""
    if name := torch_name(spec):
        if name == TORCH_PAIR:
            raise InvalidValueError(f"{spec} holds two values in each element. Write 'fp4', and count the values.")
        if name not in TABLE:
            raise InvalidValueError(f"{spec} is not supported. Use its bytes, as torch.uint8.")
        spec = name
    if isinstance(spec, str):
        row = TABLE.get(spec) or _SPELLINGS.get(_folded(spec))
        if row is None:
            raise InvalidValueError(f"unknown dtype {spec!r}.{did_you_mean(spec, [*_SPELLINGS, *TABLE])}")
        return row.dtype
    if spec is None:
        raise InvalidValueError("None is not a dtype.")
    try:
        dtype: DType = np.dtype(spec)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise InvalidValueError(f"{spec!r} is not a dtype.") from None
    if not dtype.names:
        return scalar(dtype).dtype
    fields = [dtype[name] for name in dtype.names]
    formats = [resolve(field.base) for field in fields]
    if any(not base.names and scalar(base).bits < 8 for base in formats):
        raise InvalidValueError(f"record {dtype} has a field of less than a byte. Describe that byte as uint8.")
    return np.dtype(
        {
            "names": list(dtype.names),
            "formats": [np.dtype((base, field.shape)) for base, field in zip(formats, fields, strict=True)],
            "offsets": offsets(dtype),
            "itemsize": dtype.itemsize,
        }
    )


def offsets(record: DType) -> list[int]:
    fields: Any = record.fields
    return [fields[name][1] for name in record.names or ()]


def ctype(dtype: object) -> str:
    """The CUDA C++ name of a dtype, for a kernel's template arguments."""
    resolved = resolve("fp4" if torch_name(dtype) == TORCH_PAIR else dtype)
    if resolved.names:
        raise InvalidValueError("a record has no C++ name that goldenkit could know. Write your struct's name.")
    return scalar(resolved).ctype


def label(dtype: DType) -> str:
    """A dtype's name. Two dtypes hold the same values exactly when their labels are equal."""
    if dtype.subdtype:
        return f"{label(dtype.base)}{list(dtype.shape)}"
    if dtype.names:
        return "{" + ", ".join(f"{name}: {label(dtype[name])}" for name in dtype.names) + "}"
    return scalar(dtype).name


def leaves(array: Array, path: str = "") -> Iterator[tuple[str, Array]]:
    """Views of a record array's scalar fields by dotted name. A plain array is its own one leaf, named ''."""
    if not array.dtype.names:
        yield path, array
    for name in array.dtype.names or ():
        yield from leaves(array[name], f"{path}.{name}" if path else name)


def is_torch_tensor(value: object) -> bool:
    """Tells without importing PyTorch, since a program that has a tensor has done that already."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def torch_name(spec: object) -> str:
    """Returns the name of a PyTorch dtype, and "" for anything else."""
    is_dtype = isinstance(spec, getattr(sys.modules.get("torch"), "dtype", ()))
    return str(spec).removeprefix("torch.") if is_dtype else ""


def torch_dtype(tensor: Any) -> DType:
    name = torch_name(tensor.dtype)
    if name not in TABLE or TABLE[name].bits < 8:
        raise InvalidValueError(f"{tensor.dtype} is not supported. Compare its bytes: tensor.view(torch.uint8).")
    return TABLE[name].dtype


def _from_torch(tensor: Any) -> Array:
    """Copies a tensor by way of its bytes, since PyTorch gives NumPy no bfloat16 or fp8."""
    torch = sys.modules["torch"]
    if torch_name(tensor.dtype) == TORCH_PAIR:
        pairs = np.atleast_1d(_from_torch(tensor.view(torch.uint8)))
        values = np.stack([pairs & 0x0F, pairs >> 4], axis=-1).reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])
        return values.view(resolve("fp4"))
    dtype = torch_dtype(tensor)
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    try:
        # A subclass that wraps other tensors has no bytes of its own, but can copy its values.
        flat.view(tensor.shape).copy_(tensor.detach().to_dense())
    except (RuntimeError, TypeError) as error:
        raise InvalidValueError(f"a {type(tensor).__name__} cannot be read: {error}. Pass a plain tensor.") from None
    raw: Array = flat.view(torch.uint8).numpy() if tensor.numel() else np.empty(0, np.uint8)
    return raw.view(dtype).reshape(tuple(tensor.shape))


def as_array(value: Any) -> Array:
    """`value` as a plain row-major host array of a supported dtype. A NumPy mask is dropped, not obeyed."""
    if is_torch_tensor(value):
        value = _from_torch(value)
    elif hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "get"):
        value = value.get()
    try:
        array: Array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"a {type(value).__name__} cannot be read as an array: {error}") from None
    if array.dtype == object and not array.ndim and not isinstance(value, np.ndarray | int):
        raise InvalidValueError(f"an array or a tensor is needed here, not a {type(value).__name__}.")
    dtype = resolve(array.dtype)
    if dtype.names:
        # Copying field by field leaves the padding zero, so equal records have equal bytes.
        records = np.zeros(array.shape, dtype)
        for (_, target), (_, source) in zip(leaves(records), leaves(array), strict=True):
            target[...] = as_array(source)
        return records
    if not array.dtype.isnative:
        array = array.view(dtype).byteswap() if dtype.kind == "c" else _swapped(array, dtype)
    if scalar(dtype).bits < 8:
        # ml_dtypes gives the unused high bits a meaning; this clears them and keeps the value.
        array = array.astype(np.float32).astype(dtype)
    return np.asarray(array.view(dtype), order="C")


def _swapped(array: Array, dtype: DType) -> Array:
    return array.view(f"u{dtype.itemsize}").byteswap().view(dtype)


def library_versions() -> dict[str, str]:
    """Returns the versions of the libraries that decide a tensor's bytes."""
    return {"numpy": np.__version__, "ml_dtypes": installed_version("ml_dtypes")}
