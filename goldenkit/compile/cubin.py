"""A compiled kernel, and what NVRTC and nvcc are both told in order to make one."""

import re

from msgspec import Struct

from goldenkit.compile.headers import INCLUDE, header_folder
from goldenkit.compile.source import KernelSource

SIGNATURE_HEADER = INCLUDE / "goldenkit/signature.h"
_USERS_MACRO = re.compile(
    r"-(?P<action>[DU])(?!NDEBUG\b)(?P<name>[A-Za-z]\w*)(?P<parameters>\([^)]*\))?(?:=(?P<value>.*))?"
)


class Cubin(Struct, frozen=True):
    symbol: str  # the kernel's mangled name
    image: bytes  # empty where the source asks for a compute_ architecture
    ptx: str  # what the image was assembled from
    notes: tuple[str, ...] = ()


def common_options(source: KernelSource) -> list[str]:
    """Returns the user's options with our defaults, but without the macros that `first_headers` defines."""
    return [
        f"--gpu-architecture={source.architecture}",
        *([] if source.options_starting("-std=") else ["-std=c++17"]),
        *(["--generate-line-info"] if "-G" not in source.options else []),
        *(option for option in source.options if not _USERS_MACRO.fullmatch(option)),
    ]


def first_headers(source: KernelSource, *, for_device: bool = True) -> list[str]:
    """Returns the files to include before the entry file, ending with the user's own.

    The options' macros are defined only after the compiler's own header and ours, which -DT=float would break.
    """
    lines = [f"#include <goldenkit/{'invoke' if source.functions else 'signature'}.h>"] if for_device else []
    for macro in filter(None, map(_USERS_MACRO.fullmatch, source.options)):
        lines.append(f"#undef {macro['name']}")
        if macro["action"] == "D":
            value = 1 if macro["value"] is None else macro["value"]
            lines.append(f"#define {macro['name']}{macro['parameters'] or ''} {value}")
    first = header_folder({"gk_first.h": "\n".join(lines)}) / "gk_first.h"
    return [str(first), *(source.implied_headers if for_device else map(str, source.pre_included)), str(source.path)]


def signature_line(kernel: str, number: int = 0) -> str:
    """Returns the line of an entry file that has the compiler record a kernel's parameters."""
    return f'extern "C" {{ __device__ gk_signature_of<decltype(&{kernel})> gk_signature_{number}{{}}; }}\n'
