"""Small stand-ins for the standard headers, which NVRTC lacks and whose host versions would clash with CUDA's names."""

from collections.abc import Mapping
from pathlib import Path

from goldenkit.core.cache import entry_folder
from goldenkit.core.digests import digest
from goldenkit.core.files import write_unless_there

INCLUDE = Path(__file__).parent / "include"


def _macros(**values: str) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in values.items())


def _in_std(names: str) -> str:
    return "namespace std {\n" + "".join(f"using ::{name};\n" for name in names.split()) + "}\n"


# As <cuda/std/cstdint> has them under NVRTC.
_INTEGERS = {"8": "char", "16": "short", "32": "int", "64": "long long", "ptr": "long long"}
_C_HEADERS = {
    # Both must be constant expressions, and the two compilers agree on no way to write those.
    "math": "#ifdef GK_INLINE\n"
    + _macros(INFINITY="__builtin_inff()", NAN='__builtin_nanf("")')
    + "#endif\n"
    + _macros(
        INFINITY="(1.0f / 0.0f)",
        NAN="(0.0f / 0.0f)",
        HUGE_VALF="INFINITY",
        HUGE_VAL="((double)INFINITY)",
        M_E="2.718281828459045",
        M_LOG2E="1.4426950408889634",
        M_LN2="0.6931471805599453",
        M_LN10="2.302585092994046",
        M_PI="3.141592653589793",
        M_PI_2="1.5707963267948966",
        M_PI_4="0.7853981633974483",
        M_1_PI="0.3183098861837907",
        M_2_PI="0.6366197723675814",
        M_LOG10E="0.4342944819032518",
        M_2_SQRTPI="1.1283791670955126",
        M_SQRT2="1.4142135623730951",
        M_SQRT1_2="0.7071067811865476",
    ),
    "float": _macros(
        FLT_MAX="3.402823466e+38f",
        FLT_MIN="1.175494351e-38f",
        FLT_EPSILON="1.192092896e-7f",
        DBL_MAX="1.7976931348623157e+308",
        DBL_MIN="2.2250738585072014e-308",
        DBL_EPSILON="2.220446049250313e-16",
    ),
    "limits": _macros(
        CHAR_BIT="8",
        SCHAR_MIN="(-128)",
        SCHAR_MAX="127",
        UCHAR_MAX="255",
        SHRT_MIN="(-32768)",
        SHRT_MAX="32767",
        USHRT_MAX="65535",
        INT_MIN="(-2147483647 - 1)",
        INT_MAX="2147483647",
        UINT_MAX="4294967295U",
        LONG_MIN="(-9223372036854775807L - 1)",
        LONG_MAX="9223372036854775807L",
        ULONG_MAX="18446744073709551615UL",
        LLONG_MIN="(-9223372036854775807LL - 1)",
        LLONG_MAX="9223372036854775807LL",
        ULLONG_MAX="18446744073709551615ULL",
    ),
    "stdint": "".join(
        f"typedef signed {base} int{bits}_t;\ntypedef unsigned {base} uint{bits}_t;\n"
        for bits, base in _INTEGERS.items()
    )
    + _macros(
        **{f"INT{bits}_MAX": str(2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
        **{f"INT{bits}_MIN": f"(-INT{bits}_MAX - 1)" for bits in (8, 16, 32, 64)},
        **{f"UINT{bits}_MAX": f"{2**bits - 1}{'U' if bits > 16 else ''}" for bits in (8, 16, 32, 64)},
        SIZE_MAX="UINT64_MAX",
    ),
    "inttypes": "#include <stdint.h>\n",
    # Both compilers have what a kernel can use from these built in.
    **dict.fromkeys(("assert", "stdbool", "stddef", "stdio", "stdlib", "string"), ""),
}
_MATHS = (
    "fabs fmin fmax fma fmod sqrt cbrt pow exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh "
    "cosh tanh asinh acosh atanh erf erfc lgamma tgamma floor ceil trunc round lround rint lrint nearbyint copysign "
    "hypot ldexp frexp modf remainder nextafter"
)
_STD_NAMES = {
    "math": "abs isnan isinf isfinite signbit " + " ".join(f"{name} {name}f" for name in _MATHS.split()),
    "stdint": " ".join(f"{sign}int{bits}_t" for bits in _INTEGERS for sign in ("", "u")),
    "stddef": "size_t ptrdiff_t",
    "stdio": "printf",
    "stdlib": "abs",
    "string": "memcpy memset",
}
# Behind a using-directive they give way to those that the host's <array> brings along.
_ALGORITHM = """
namespace std {
#ifdef GK_INLINE
namespace gk_fallback {}
using namespace gk_fallback;
namespace gk_fallback {
#endif
template <class _T> __device__ constexpr const _T& (min)(const _T& __a, const _T& __b) {
    return __b < __a ? __b : __a;
}
template <class _T> __device__ constexpr const _T& (max)(const _T& __a, const _T& __b) {
    return __a < __b ? __b : __a;
}
template <class _T> __device__ constexpr const _T& (clamp)(const _T& __x, const _T& __low, const _T& __high) {
    return __x < __low ? __low : __high < __x ? __high : __x;
}
#ifdef GK_INLINE
}
#endif
}"""
_VERSION = "(__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)"
STANDARD_HEADERS = {
    "algorithm": _ALGORITHM,
    **{f"{name}.h": text for name, text in _C_HEADERS.items()},
    **{f"c{name}": f"#include <{name}.h>\n{_in_std(_STD_NAMES.get(name, ''))}" for name in _C_HEADERS},
    "sys/types.h": "".join(
        f"#ifndef u{name}\ntypedef unsigned {name} u{name};\n#endif\n" for name in ("short", "int", "long")
    ),
    # A struct of parameters often carries the stream along.
    "cuda_runtime_api.h": "typedef struct CUstream_st* cudaStream_t;\n" + _macros(CUDART_VERSION=_VERSION),
    "cuda.h": _macros(CUDA_VERSION=_VERSION),
    "cuda_runtime.h": "#include <cuda_runtime_api.h>\nnamespace std {}",
    **dict.fromkeys(("device_launch_parameters.h", "device_functions.h"), ""),
}
# The host's compiler has these as <name>, and NVRTC as <cuda/std/name>. Each backend supplies the other spelling.
TEMPLATE_HEADERS = ("array", "initializer_list", "limits", "tuple", "type_traits", "utility")


def header_folder(headers: Mapping[str, str]) -> Path:
    """Returns a folder in the cache that holds these headers, named after their content."""
    folder = entry_folder(["headers", repr(headers)])
    for name, text in headers.items():
        guard = f"GOLDENKIT_{digest(name)[:12]}"
        write_unless_there(folder / name, f"#ifndef {guard}\n#define {guard}\n{text}\n#endif\n".encode())
    return folder
