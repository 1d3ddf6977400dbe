"""What `goldenkit record` and the processes of its command tell each other, through one temporary folder."""

import fcntl
import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from goldenkit.core.codec import byte_size, decode, encode
from goldenkit.core.dtypes import Array, label, resolve
from goldenkit.core.files import locked, write_atomically
from goldenkit.core.striding import Striding
from goldenkit.core.words import shape_text

FOLDER = "GOLDENKIT_RECORD"

_Message = TypeVar("_Message")


class Wish(Struct, frozen=True):
    module: str  # "torch" for an operator
    attribute: str  # dotted; "ops.mylib.rms_norm" for an operator
    operator: str  # "mylib::rms_norm", or empty
    most_calls: int
    most_bytes: int


class Origin(Struct, frozen=True):
    """How a suite gets hold of the function."""

    problem: str = ""  # why it cannot
    is_autograd: bool = False  # a class, whose `apply` is to be called
    definer: str = ""  # the module that registers an operator
    libraries: tuple[str, ...] = ()  # or the files that do


class Stored(Struct, frozen=True):
    """A tensor whose values are in the call's folder, under its name."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    striding: Striding | None = None
    on_host: bool = False

    @classmethod
    def of(cls, name: str, array: Array, striding: Striding | None = None, *, on_host: bool = False) -> "Stored":
        return cls(name, label(array.dtype), array.shape, striding, on_host)

    @property
    def nbytes(self) -> int:
        return byte_size(resolve(self.dtype), self.shape)

    def __str__(self) -> str:
        return f"{self.dtype} {shape_text(self.shape)}"


class Input(Struct, frozen=True):
    tensor: Stored
    variable: str  # that holds it in `launch`
    requires_grad: bool = False
    is_updated: bool = False


class Argument(Struct, frozen=True):
    name: str
    text: str  # Python, in which tensors go by their variables
    keyword: str | None = None
    is_literal: bool = False  # it holds no tensor, and needs no import
    integers: tuple[int, ...] = ()


class Result(Struct, frozen=True):
    path: str  # Python that leads from the returned value to it, such as "[0]"
    tensor: Stored
    gradient: Stored | None = None  # that the backward pass brought to it


class Call(Struct, frozen=True):
    key: str
    summary: str  # its tensors' dtypes and shapes
    left_out: str = ""  # why, if it was
    number: int = 0  # in the order of the calls
    arguments: tuple[Argument, ...] = ()
    inputs: tuple[Input, ...] = ()
    views: tuple[str, ...] = ()  # statements that make the arguments that overlap
    results: tuple[Result, ...] = ()
    uncompared: tuple[str, ...] = ()  # the paths of results that are no tensors
    imports: tuple[str, ...] = ()  # the modules that its arguments name
    autocast: str = ""  # its arguments, if it was on
    has_kernels: bool = False
    folders: dict[str, str] = {}  # by top-level module: the folder that it was found in


class _Ledger(Struct):
    calls: int = 0
    changes: int = 0
    nbytes: int = 0


class Exchange(Struct, frozen=True):
    folder: Path

    @classmethod
    def of_process(cls) -> "Exchange":
        return cls(Path(os.environ[FOLDER]))

    def send(self, message: Wish | Origin | Call | _Ledger) -> None:
        home = self.folder / message.key if isinstance(message, Call) else self.folder
        # msgspec's own encoder refuses the stand-ins for bytes that are no UTF-8, which a file's name may have.
        write_atomically(home / _file_of(type(message)), json.dumps(msgspec.to_builtins(message)).encode())

    def receive(self, kind: type[_Message], key: str = "") -> _Message | None:
        path = self.folder / key / _file_of(kind)
        return msgspec.convert(json.loads(path.read_bytes()), kind) if path.exists() else None

    def calls(self) -> list[Call]:
        found = (self.receive(Call, path.name) for path in sorted(self.folder.iterdir()) if path.is_dir())
        return sorted(filter(None, found), key=lambda call: call.number)

    def claim(self, key: str) -> bool:
        """Tells whether this is the first call of its kind, in any process."""
        try:
            (self.folder / key).mkdir()
        except (FileExistsError, FileNotFoundError):  # a process may outlive the command
            return False
        return True

    def reserve(self, wish: Wish, calls: int, nbytes: int) -> int | str:
        """Returns a number that grows with time, or the limit that leaves no room. Negative amounts are given back."""
        with locked(self.folder / _file_of(Wish), fcntl.LOCK_EX):  # the folder itself is locked by its owner
            ledger = self.receive(_Ledger) or _Ledger()
            if ledger.calls + calls > wish.most_calls:
                return f"past --calls {wish.most_calls}"
            if ledger.nbytes + nbytes > wish.most_bytes:
                return f"past --mib {wish.most_bytes >> 20}"
            self.send(_Ledger(ledger.calls + calls, ledger.changes + 1, ledger.nbytes + nbytes))
            return ledger.changes

    def write(self, key: str, name: str, array: Array) -> None:
        write_atomically(self.folder / key / f"{name}.bin", encode(array))

    def read(self, key: str, tensor: Stored) -> Array:
        raw = np.fromfile(self.folder / key / f"{tensor.name}.bin", np.uint8)
        return decode(raw, resolve(tensor.dtype), tensor.shape)


def _file_of(kind: type) -> str:
    return f"{kind.__name__.strip('_').lower()}.json"


def after_name(name: str) -> str:
    """Names what an input holds once the call has returned."""
    return f"{name}_after"
