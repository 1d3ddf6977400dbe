"""Makes GCC's casts from float to a signed integer saturate on x86-64, as a GPU's do. Clang has a flag for that."""

import re

# The first two leave those registers to the added code. A cast to an unsigned type is made of the same instructions,
# so it cannot be mended here: the runtime refuses one that is out of range.
SATURATING_FLAGS = ("-ffixed-xmm14", "-ffixed-xmm15", "-fsanitize=float-cast-overflow")
_CAST = re.compile(r"^\tv?cvtts([sd])2si[lq]?\t(.*), (%\w+)$", re.MULTILINE)
_LIMITS = "\n.section .rodata\n" + "".join(
    f".Lgk_s{bits}: .float {2.0 ** (bits - 1)}\n.Lgk_d{bits}: .double {2.0 ** (bits - 1)}\n" for bits in (32, 64)
)


def saturate_casts(assembly: str) -> str:
    return _CAST.sub(_saturating, assembly) + _LIMITS


def _saturating(cast: re.Match[str]) -> str:
    """Out of range, x86 gives the lowest integer. Its complement is the highest. No instruction here sets a flag."""
    kind, source, target = cast.groups()
    bits, move = (32, "movd") if re.fullmatch(r"%e..|%r\d+d", target) else (64, "movq")
    nan_to_zero = "movaps %xmm15, %xmm14; cmpordss %xmm14, %xmm14; andps %xmm14, %xmm15; "
    return (
        f"movs{kind} {source}, %xmm15; {nan_to_zero if kind == 's' and bits == 32 else ''}"
        f"cvtts{kind}2si %xmm15, {target}; "
        f"movs{kind} .Lgk_{kind}{bits}(%rip), %xmm14; cmples{kind} %xmm15, %xmm14; pshufd $0, %xmm14, %xmm14; "
        f"{move} {target}, %xmm15; pxor %xmm14, %xmm15; {move} %xmm15, {target}"
    )
