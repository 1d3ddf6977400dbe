"""Takes the place of nvcc's last step for device code. Where that would pack a fatbin, this embeds the PTX as text.

It runs as a script, with no package, so that it starts quickly. sim/runtime/units.py reads what it embeds.
"""

import os
import re
import sys
from pathlib import Path

ORIGINS = "GOLDENKIT_ORIGINS"  # a folder with one line for each file that is yet to be compiled, in their order
MAGIC = 0x74696B67

_LINKED = re.compile(
    r"^\.(visible|weak|extern)\s+\.(?:func\s*(?:\([^)]*\))?|(?:global|const)\b.*?\.[busf]\d+)\s*([\w$]+)", re.MULTILINE
)
_BUILT_IN = re.compile(r"(vprintf|malloc|free|__assertfail)$|_*cuda[A-Z]")
_TEXT = """
asm(".pushsection .goldenkit, \\"a\\"\\n.Lgk_unit:\\n.ascii \\"%(origin)s\\"\\n.incbin \\"%(ptx)s\\"\\n"
    ".byte 0\\n.popsection");
extern const char gk_unit[] __asm__(".Lgk_unit") __attribute__((visibility("hidden")));
extern "C" __attribute__((visibility("hidden"))) const char gk_needs_the_runtime_of_goldenkit_exec;
struct gk_wrapper { int magic, is_relocatable; const char *text, *binary; };
static const gk_wrapper __fatDeviceText = {%(magic)d, %(is_relocatable)d, gk_unit,
                                           &gk_needs_the_runtime_of_goldenkit_exec};
"""
# Relocatable code would be registered by the device linker's object. sim links it when it runs.
_REGISTERED_AT_ONCE = """
#undef ____cudaRegisterLinkedBinary
#define ____cudaRegisterLinkedBinary(callback) \\
    do { \\
        void** handle = __cudaRegisterFatBinary(const_cast<gk_wrapper*>(&__fatDeviceText)); \\
        ((void (*)(void**))(callback))(handle); \\
        __cudaRegisterFatBinaryEnd(handle); \\
    } while (0)
"""


def _escaped(data: bytes) -> str:
    """Returns the bytes for a string of the assembler, within a string of C."""
    return "".join(f"\\\\{byte:03o}" for byte in data)


def _for_the_linker(ptx: Path) -> str:
    """Gives the host's linker a symbol for each of the device's, so that it finds them in archives or says so."""
    lines = []
    for linkage, name in dict.fromkeys(_LINKED.findall(ptx.read_text(errors="replace"))):
        symbol = f"{name}.on_the_device"
        if linkage != "extern":
            lines += [f".weak {symbol}", f".hidden {symbol}", f"{symbol}: .quad 0"]
        elif not _BUILT_IN.match(name):
            lines += [f".hidden {symbol}", f".quad {symbol}"]
    return 'asm(".pushsection .data\\n{}\\n.popsection");\n'.format("\\n".join(lines))


def main(real: str, *arguments: str) -> None:
    target = next((each.partition("=")[2] for each in arguments if each.startswith("--embedded-fatbin=")), None)
    if not target:
        os.execv(real, [real, *arguments])
    ptx = next(each.partition(",file=")[2] for each in arguments if "kind=ptx" in each or "profile=compute" in each)
    origin = b""
    if folder := os.environ.get(ORIGINS):
        origin = (first := min(Path(folder).iterdir())).read_bytes()
        first.unlink()
    is_relocatable = "--device-c" in arguments
    fields = {"origin": _escaped(origin + b"\n"), "ptx": _escaped(os.fsencode(ptx))}
    text = _TEXT % {**fields, "magic": MAGIC, "is_relocatable": is_relocatable}
    Path(target).write_text(text + (_REGISTERED_AT_ONCE + _for_the_linker(Path(ptx)) if is_relocatable else ""))


if __name__ == "__main__":
    main(*sys.argv[1:])
