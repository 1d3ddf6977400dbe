"""Turns a compiler's output into one error that leads with the user's file and line."""

import re
from pathlib import Path

from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import CompileError
from goldenkit.core.files import shown
from goldenkit.core.words import did_you_mean

# The file that follows the user's and refers to the kernel by name.
ENTRY_FILE = "goldenkit-entry.cu"

_MOST_LINES = 16
_LOCATED = re.compile(r"^(?P<file>[^\s].*?)(?::(?P<line>\d+)(?::\d+)?|\((?P<bracketed>\d+)\)): (?P<text>.*)")
_UNLOCATED = re.compile(r"^(?:ptxas (?:.*; )?(?:error|fatal) *|(?:.*\))? Error): (?!Ptx assembly aborted)(.*)", re.M)


def compile_error(source: KernelSource, log: str) -> CompileError:
    source = source.original or source
    lines = [line for line in log.splitlines() if line.strip()]
    located = [match for line in lines if (match := _LOCATED.match(line))]
    errors = [match for match in located if re.match(r"(fatal |catastrophic )?error", match["text"])]
    # The code generator's and the assembler's errors have no place in the source, and come after any warnings.
    if not errors and (causes := [*dict.fromkeys(f"error: {cause}" for cause in _UNLOCATED.findall(log))]):
        subject = f"{shown(source.path)}: {causes[0]}"
        lines = [f"{subject} (while assembling {source.name})", *causes[1:_MOST_LINES]]
        return CompileError("\n".join(lines), subject=subject)
    own = [match for match in (*errors[:1], *located) if Path(match["file"]).resolve() in source.texts]
    if errors and Path(errors[0]["file"]).name in (ENTRY_FILE, "entry.h", "call.h", "signature.h", "invoke.h"):
        return _bad_name(source, errors[0]["text"])
    place = f"{shown(own[0]['file'])}:{own[0]['line'] or own[0]['bracketed']}" if own else shown(source.path)
    cause = errors[0]["text"] if errors else "error"
    start = lines.index(errors[0].string) + 1 if errors else 0
    rest = [line.replace(f"{Path.cwd()}/", "") for line in lines[start : start + _MOST_LINES]]
    advice = _advice(cause, _line_at(source, own[0]) if own else "")
    if source.functions and advice:
        advice = ['dev.function compiles the whole file. Give the folders of its headers with options="-I...".']
    lines = [f"{place}: {cause} (while compiling {source.name})", *advice, *rest]
    return CompileError("\n".join(lines), subject=f"{place}: {cause}")


def _line_at(source: KernelSource, place: re.Match[str]) -> str:
    lines = source.texts[Path(place["file"]).resolve()].split("\n")
    return "".join(lines[int(place["line"] or place["bracketed"]) - 1 :][:1])


def _advice(cause: str, line: str) -> list[str]:
    from goldenkit.compile.host_names import HOST_CODE, TORCH_TYPE

    guard = "between `#ifndef __CUDACC_RTC__` and `#endif`"
    if re.search(r"No such file|file not found|open source file", cause):
        return [f'Give the header\'s folder with options="-I...", or if only host code needs it, put it {guard}.']
    if TORCH_TYPE.search(line):
        return [
            "PyTorch's C++ types are not available. Use pointers, __half and __nv_bfloat16 in the kernel, "
            "or call its launcher with dev.function."
        ]
    return [f"Host code is not run, and this could not be left out. Put it {guard}."] if HOST_CODE.search(line) else []


def _bad_name(source: KernelSource, cause: str) -> CompileError:
    if source.functions and "owns something" in cause:
        return CompileError(
            f"{source.name} takes or returns an object such as a std::vector, which dev.function "
            "cannot make. Call a function that takes pointers or tensors, or run its own tests under `goldenkit exec`."
        )
    if source.functions:
        advice = 'Give a template its arguments, as in "run<float>", and an overload its own, as in "run(float*, int)".'
        return CompileError(f"{shown(source.path)} has no single function named {source.name} ({cause}). {advice}")
    declared = r"__global__\s(?:__\w+__\s*\([^)]*\)|[^;{(])*?\b(?!__)(\w+)\s*\("
    kernels = {name for text in source.texts.values() for name in re.findall(declared, text)}
    bare = source.bare_name
    hint = " Check its namespace and template arguments." if bare in kernels else did_you_mean(bare, kernels)
    return CompileError(f"{shown(source.path)} has no single kernel named {source.name} ({cause}).{hint}")
