"""Has Triton keep its compiled kernels in goldenkit's cache, under a key that holds all they depend on.

Triton's own key leaves out the file's path, which the PTX names, and any value that a kernel reads as an attribute,
such as `settings.SCALE`. Nor does it notice a damaged entry.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import triton
from triton.runtime.cache import FileCacheManager

from goldenkit.core.cache import entry_folder, recall, remember
from goldenkit.core.digests import digest, file_digest


def use_our_cache(*, assembles: bool) -> None:
    """Unless it `assembles`, Triton stops at the PTX, which saves much of its time."""
    source, own_key = triton.compiler.ASTSource, triton.compiler.ASTSource.hash
    source.hash = lambda each: own_key(each) + rest_of_key(each) + ("" if assembles else "ptx")
    triton.knobs.cache.manager_class = CheckedCache
    if not assembles:
        triton.backends.backends["nvidia"].compiler.make_cubin = lambda *_: b"sim takes the PTX"


class CheckedCache(FileCacheManager):  # type: ignore[misc]
    """Triton's cache of one key. Its methods and their names are Triton's."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        with triton.knobs.cache.scope():
            triton.knobs.cache.dir = str(entry_folder(["triton", key]))
            super().__init__(key, override=override, dump=dump)
        self._is_users = override or dump

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        path: str = super().put(data, filename, binary)
        remember(["digest of", path], file_digest(Path(path)))
        return path

    def has_file(self, filename: str) -> bool:
        return bool(super().has_file(filename)) and (self._is_users or _is_intact(self._make_path(filename)))

    def get_group(self, filename: str) -> dict[str, str] | None:
        group: dict[str, str] | None = super().get_group(filename)
        return group if group and all(map(_is_intact, group.values())) else None


def _is_intact(path: str) -> bool:
    return bool(recall(["digest of", path]) == file_digest(Path(path)))


def rest_of_key(source: Any) -> str:
    """Returns a digest of what a kernel depends on beside Triton's own key. `source` is Triton's ASTSource."""
    seen: set[int] = set()
    return digest("", *(fact for value in (source.fn, *source.constants.values()) for fact in _facts(value, seen)))


def _facts(value: Any, seen: set[int]) -> Iterator[str]:
    """Describes a value that a kernel uses. A function is described with all that it uses in turn."""
    function = value if isinstance(value, FunctionType) else getattr(value, "__dict__", {}).get("fn")
    if isinstance(value, triton.language.constexpr):
        yield from _facts(value.value, seen)
    elif isinstance(value, tuple | list):
        yield from (fact for item in value for fact in _facts(item, seen))
    elif isinstance(function, FunctionType):
        if id(function) not in seen and not function.__module__.startswith("triton."):
            seen.add(id(function))
            yield from _facts_of_function(function, seen)
    elif not isinstance(value, ModuleType):
        yield re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _facts_of_function(function: FunctionType, seen: set[int]) -> Iterator[str]:
    code = function.__code__
    yield f"{Path(code.co_filename).resolve()}:{code.co_firstlineno}"
    yield from _facts(function.__defaults__, seen)
    with suppress(OSError, SyntaxError):  # Triton's key has the text of a function that has no file
        yield (text := textwrap.dedent(inspect.getsource(function)))
        names = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        body = [statement for node in ast.parse(text).body for statement in getattr(node, "body", [node])]
        for node in (node for statement in body for node in ast.walk(statement)):
            with suppress(LookupError, AttributeError):
                yield from _facts(_value_of(node, names, code.co_varnames), seen)


def _value_of(node: ast.AST, names: dict[str, Any], local: tuple[str, ...]) -> Any:
    """Evaluates a global name, or a chain of attributes on one. Anything else is a LookupError."""
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, names, local), node.attr)
    if isinstance(node, ast.Name) and node.id not in local:
        return names[node.id]
    raise LookupError
