"""Builds a kernel with -G, which keeps the faults that the optimiser erases, and with its rows' bounds checked."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from goldenkit.compile.headers import header_folder
from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import CompileError, StoreError
from goldenkit.core.structs import replace
from goldenkit.sim.card import ARCHITECTURE

_Built = TypeVar("_Built")

# In PTX, tile[3][16] and tile[4][0] are the same address, so only the source can tell.
_CHECK = """
extern "C" __device__ void gk_bad_index(long long index, long long extent);
template <class Row> struct gk_extent { static constexpr long long value = 0; };
template <class T, decltype(sizeof 0) N> struct gk_extent<T (&)[N]> { static constexpr long long value = N; };
template <class Row, class Index> __host__ __device__ __forceinline__ constexpr Index gk_within(Index index) {
#ifdef __CUDA_ARCH__
    if constexpr (gk_extent<Row>::value > 0) {
        if ((unsigned long long)index >= gk_extent<Row>::value) gk_bad_index(index, gk_extent<Row>::value);
    }
#endif
    return index;
}
"""


def compile_unoptimised(source: KernelSource, build: Callable[[KernelSource], _Built]) -> _Built:
    target = (source.architecture or f"sm_{ARCHITECTURE}").replace("sm_", "compute_")
    plain = source.built_for(target, *(["-G"] if "-G" not in source.options else []))
    own = ((path, text) for path, text in source.texts.items() if path not in source.library_headers)
    edits = {path: edited for path, text in own if re.search(r"\]\s*\[", text) and (edited := _checked(text)) != text}
    if edits:
        # The check cannot go everywhere that a subscript can.
        with suppress(CompileError, StoreError):
            copy = plain.edited(edits)
            check = header_folder({"gk_within.h": _CHECK}) / "gk_within.h"
            return build(replace(copy, pre_included=(check, *copy.pre_included)))
    return build(plain)


@lru_cache(maxsize=64)
def _checked(text: str) -> str:
    code = bytearray(text.encode(errors="surrogateescape"))
    for offset, insertion in sorted(_insertions(bytes(code)), reverse=True):
        code[offset:offset] = insertion
    return code.decode(errors="surrogateescape")


def _insertions(code: bytes) -> Iterator[tuple[int, bytes]]:
    # Most kernels never come here, and the parser takes time to import.
    from goldenkit.compile.tree import descendants, parse, text_of

    for node in descendants(parse(code)):
        if node.type != "subscript_expression" or node.has_error:
            continue
        row, index = node.children
        # &tile[r][n] may be the end of a row, and tile[0][i] is a common way to walk the whole array.
        is_address = node.prev_sibling is not None and node.prev_sibling.type == "&"
        if row.type == "subscript_expression" and not is_address and text_of(row.children[1]) != "[0]":
            one_line = b" ".join(code[row.start_byte : row.end_byte].split())
            yield index.start_byte + 1, b"gk_within<decltype(%s)>(" % one_line
            yield index.end_byte - 1, b")"
