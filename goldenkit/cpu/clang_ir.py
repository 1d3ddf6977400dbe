"""Adds the alignment checks that clang leaves out: it copies a struct, float4 included, with an unchecked memcpy."""

import re

from goldenkit.compile.source import split_outside_brackets

# The alignment of each operand is in the IR, but neither in the machine code nor in any hook's arguments.
_COPY = re.compile(r"^\s*call void @llvm\.mem(?:cpy|move|set)\.[\w.]+\((.*)\)[^()\n]*?(, !dbg !\d+)[^()\n]*$", re.M)
_OPERAND = re.compile(r"(i8\*|ptr) (?:noundef )?align (\d+) (.*)")


def check_copies(ir: str) -> str:
    """`ir` is not yet optimised, so the checks on local variables fold away."""

    def checked(copy: re.Match[str]) -> str:
        operands = filter(None, map(_OPERAND.fullmatch, reversed(split_outside_brackets(copy[1]))))
        checks = (
            f"  call void @gk_check_alignment({pointer[1]} {pointer[3]}, i64 {pointer[2]}){copy[2]}\n"
            for pointer in operands
            if pointer[2] != "1"
        )
        return "".join(checks) + copy[0]

    return _COPY.sub(checked, ir)
