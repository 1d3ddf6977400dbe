"""Writes a call's arguments as Python, and finds the tensors in them and in its result."""

import dataclasses
import keyword
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from goldenkit.attach.recording.calls import Argument
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import is_torch_tensor, torch_name
from goldenkit.core.striding import ALIGNMENT, Striding
from goldenkit.core.words import shape_text

# The names that a recorded suite uses itself.
_TAKEN = re.compile(r"self|dev|gk|torch|function|result|leaves|grads|float|slice|src\d+|grad(_\d+)?|output(_.*)?")
_DEEPEST, _LONGEST = 8, 2000  # levels of containers; characters of one argument
_MOST_SUMMARISED = 4


class UnstorableError(Exception):
    pass


def is_taken(name: str) -> bool:
    return bool(_TAKEN.fullmatch(name))


def literal(text: str) -> str:
    """Returns the Python for a string."""
    written = repr(text)
    return f'"{written[1:-1]}"' if '"' not in text and "'" not in text else written


def striding_of(tensor: Any) -> Striding | None:
    lead = tensor.data_ptr() % ALIGNMENT // tensor.element_size()
    return Striding(tuple(tensor.stride()), lead) if tensor.numel() and (lead or not tensor.is_contiguous()) else None


class Description:
    """It raises UnstorableError for an argument that no suite could make again."""

    def __init__(
        self, function: str, parameters: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._function = function  # the name that the suite imports
        self.tensors: dict[str, Any] = {}  # by variable
        self.imports: dict[str, None] = {}
        self._variables: dict[object, str] = {}  # by view, since a tensor may be given twice
        self._integers: list[int] = []
        self._is_literal = True
        names = [*parameters[: len(args)], *(f"argument{n + 1}" for n in range(len(parameters), len(args)))]
        positional = [self._argument(name, value, None) for name, value in zip(names, args, strict=True)]
        self.arguments = (*positional, *(self._argument(name, value, name) for name, value in kwargs.items()))

    def key(self, *circumstances: object) -> str:
        """Returns a digest that is the same for calls which differ only in the values of their tensors."""
        is_tracking = sys.modules["torch"].is_grad_enabled()
        storages = [each.untyped_storage().data_ptr() for each in self.tensors.values()]
        forms = [
            (each.dtype, each.shape, striding_of(each), each.is_cuda, is_tracking and each.requires_grad)
            for each in self.tensors.values()
        ]
        return digest(ascii([self.arguments, forms, [*map(storages.index, storages)], circumstances]))

    @property
    def summary(self) -> str:
        forms = [f"{torch_name(each.dtype)} {shape_text(each.shape)}" for each in self.tensors.values()]
        return ", ".join([*forms[:_MOST_SUMMARISED], *(["..."] if forms[_MOST_SUMMARISED:] else [])])

    def new_variable(self, wanted: str) -> str:
        name = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")
        name = name if name.isidentifier() and not is_taken(name) else f"the_{name}"
        while keyword.iskeyword(name) or name in (self._function, *self.tensors):
            name += "_"
        return name

    def _argument(self, name: str, value: object, given_as: str | None) -> Argument:
        self._integers, self._is_literal = [], True
        if len(text := self._text(value, name, 0)) > _LONGEST:
            raise UnstorableError(f"the argument {name} is too long to write into a suite. Pass it as a tensor")
        return Argument(name, text, given_as, self._is_literal, tuple(self._integers))

    def _text(self, value: Any, name: str, depth: int) -> str:
        torch, kind = sys.modules["torch"], type(value)
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return self._text(value.item(), name, depth)
        if kind is int:
            self._integers.append(value)
        if kind is float and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or kind in (bool, int, float, str):
            return literal(value) if kind is str else repr(value)
        if is_torch_tensor(value):
            return self._tensor(value, name)
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format | torch.device):
            self.imports["torch"], self._is_literal = None, False
            return f'torch.device("{value.type}")' if kind is torch.device else str(value)
        if isinstance(value, Enum) and kind.__members__.get(value.name) is value:
            return f"{self._class(kind, name)}[{literal(value.name)}]"
        if depth < _DEEPEST and (text := self._container(value, name, depth + 1)):
            return text
        raise UnstorableError(f"the argument {name} is of type {kind.__name__}, which cannot be stored")

    def _container(self, value: Any, name: str, depth: int) -> str:
        kind = type(value)
        if kind in (tuple, list, sys.modules["torch"].Size):
            items = ", ".join(self._text(item, f"{name}[{place}]", depth) for place, item in enumerate(value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is slice:
            return f"slice{self._text((value.start, value.stop, value.step), name, depth)}"
        if kind is dict:
            pairs = ((self._text(key, name, depth), item) for key, item in value.items())
            return "{" + ", ".join(f"{key}: {self._text(item, f'{name}[{key}]', depth)}" for key, item in pairs) + "}"
        fields = _fields(value)
        # Only what its constructor was given can be given again.
        if fields is None or (dataclasses.is_dataclass(kind) and not all(f.init for f in dataclasses.fields(kind))):
            return ""
        keywords = (f"{field}={self._text(item, f'{name}.{field}', depth)}" for field, item in fields.items())
        return f"{self._class(kind, name)}({', '.join(keywords)})"

    def _class(self, kind: type, name: str) -> str:
        path = f"{kind.__module__}.{kind.__qualname__}"
        if kind.__module__ == "__main__" or not all(part.isidentifier() for part in path.split(".")):
            raise UnstorableError(f"the argument {name} is of type {kind.__name__}, which no suite could import")
        self.imports[kind.__module__], self._is_literal = None, False
        return path

    def _tensor(self, tensor: Any, name: str) -> str:
        if flaw := flaw_of(tensor):
            raise UnstorableError(f"the argument {name} is {flaw}, which cannot be stored")
        view = tensor.data_ptr() or id(tensor), tensor.dtype, tensor.shape, tensor.stride()
        if view not in self._variables:
            self._variables[view] = variable = self.new_variable(name)
            self.tensors[variable] = tensor
        self._is_literal = False
        return self._variables[view]


def flaw_of(tensor: Any) -> str:
    """Words what keeps a tensor from being plain values in memory."""
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return f"a tensor of type {type(tensor).__name__}"
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return "a sparse, nested or quantised tensor"
    if tensor.is_conj() or tensor.is_neg():
        return "a conjugate or negative view"
    if not (tensor.is_cuda or tensor.is_cpu):
        return f"a tensor on the device {tensor.device.type}"
    return "a tensor of torch.func" if torch._C._functorch.is_functorch_wrapped_tensor(tensor) else ""


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return dict(value._asdict()) if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def leaves_of(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields what a result holds, each with the Python that leads to it."""
    inner: list[tuple[str, Any]] | None = None
    if (fields := _fields(value)) is not None:
        inner = [(f".{field}", item) for field, item in fields.items()]
    elif isinstance(value, tuple | list):
        inner = [(f"[{place}]", item) for place, item in enumerate(value)]
    elif isinstance(value, Mapping) and all(type(key) in (str, int) for key in value):
        inner = [(f"[{literal(key) if isinstance(key, str) else key}]", item) for key, item in value.items()]
    if inner is None or depth == _DEEPEST:
        yield from [] if value is None else [(path, value)]
    else:
        yield from (leaf for step, item in inner for leaf in leaves_of(item, path + step, depth + 1))
