"""Sorts a kernel's compile options into those that the cpu backend honours, ignores and refuses."""

import re

from goldenkit.compile.source import KernelSource
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.files import shown

_FLUSHING = re.compile(r"--?(?:use_fast_math|ftz=(true|false))")
_HONOURED = re.compile(r"-[DUI].+|-std=.+|--?ftz=(true|false)|--?fmad=false|--?prec-(div|sqrt)=true")
# Options of NVRTC and nvcc that steer optimisation, rounding, linking and messages.
_IGNORED = re.compile(
    r"-[GgwO]\d?|--?("
    "use_fast_math|fmad|prec-div|prec-sqrt|optimize|dopt|Ofast-compile|Ofc|maxrregcount|extra-device-vectorization"
    "|restrict|device-debug|lineinfo|generate-line-info|Xptxas|ptxas-options|Xcompiler|compiler-options|threads"
    "|split-compile|minimal|default-device|device-as-default-execution-space|device-int128|device-float128"
    "|(expt-)?(relaxed-constexpr|extended-lambda)|rdc|relocatable-device-code|dc|device-c|dw|device-w|ewp"
    "|extensible-whole-program|disable-warnings|diag-(error|suppress|warn)|Werror|Wno-deprecated-[\\w-]+"
    "|builtin-(move-forward|initializer-list)|(no-)?display-error-number|brief-diagnostics|no-source-include"
    ")(=.*)?"
)


def option_notes(source: KernelSource) -> tuple[str, ...]:
    """Names the options that have no effect here, and raises for one that might have."""
    others = [option for option in source.options if not _HONOURED.fullmatch(option)]
    if unknown := next((option for option in others if not _IGNORED.fullmatch(option)), None):
        raise UnsupportedError(
            f"{shown(source.path)}: the cpu backend does not know the option {unknown}. Correct it, or run on a GPU."
        )
    return tuple(
        f"the cpu backend ignores {option}" + (", except to flush subnormals" if _FLUSHING.fullmatch(option) else "")
        for option in others
    )


def flushes_subnormals(source: KernelSource) -> bool:
    choices = [match[1] != "false" for match in map(_FLUSHING.fullmatch, source.options) if match]
    return bool(choices) and choices[-1]
