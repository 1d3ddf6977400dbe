"""Stands in for the headers of NVIDIA's closed libraries where they are not installed, so that their users compile.

Each declares the names that the user's own files mention. Calling one of its functions tells the runtime so.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

HEADERS = {
    "cublas": ("cublas_v2.h", "cublas.h", "cublas_api.h", "cublasLt.h", "cublasXt.h"),
    "cusparse": ("cusparse.h", "cusparse_v2.h", "cusparseLt.h"),
    "cusolver": ("cusolverDn.h", "cusolverSp.h", "cusolver_common.h"),
    "cufft": ("cufft.h", "cufftXt.h"),
    "cudnn": ("cudnn.h",),
    "nccl": ("nccl.h",),
}
_POINTERS = re.compile(r"(Handle|Desc|Descr|Descriptor|Layout|Preference|Comm|Plan)_t$")
_OTHER_TYPES = {
    "cufftHandle": "int",
    "cufftResult": "int",
    "cufftReal": "float",
    "cufftDoubleReal": "double",
    "cufftComplex": "cuComplex",
    "cufftDoubleComplex": "cuDoubleComplex",
}
# PyTorch's own headers mention these.
_ALWAYS = """cublasHandle_t cublasLtHandle_t cublasStatus_t CUBLAS_STATUS_SUCCESS cusparseHandle_t cusparseStatus_t
cusolverDnHandle_t cusolverStatus_t cudnnHandle_t cudnnStatus_t ncclComm_t ncclResult_t"""


def stand_ins(installed: Path, texts: Iterable[str] = ()) -> dict[str, str]:
    """Returns the text of each header that the folder `installed` lacks, by its name."""
    code, headers = "\n".join([_ALWAYS, *texts]), dict[str, str]()
    for library, names in HEADERS.items():
        if not (installed / names[0]).exists():
            guard = f"GOLDENKIT_{library.upper()}"
            lines = [f"#ifndef {guard}", f"#define {guard}", *_declarations(library, code), "#endif\n"]
            headers |= dict.fromkeys(names, "\n".join(lines))
    return headers


def _declarations(library: str, code: str) -> Iterator[str]:
    yield from (f"#include <{each}.h>" for each in ("cuda_runtime_api", "cuComplex", "library_types"))
    if library == "cublas":
        yield from ("#include <cuda_fp16.h>", "#include <cuda_bf16.h>")
    yield 'extern "C" int gk_closed(const char* name);'
    names = sorted(set(re.findall(rf"\b(?:{library}[A-Z]|{library.upper()}(?:LT)?_)\w+", code)))
    for number, name in enumerate(names, 1):
        if re.search(rf"(#\s*define|using)\s+{name}\b|\b{name}\s*=[^=]|typedef[^;]*\b{name}\s*;", code):
            continue
        if name.endswith("_t") or name in _OTHER_TYPES:
            kind = f"struct gk_{name}*" if _POINTERS.search(name) else _OTHER_TYPES.get(name, "int")
            yield f"typedef {kind} {name};"
        elif re.search(rf"\b{name}\s*\(", code):
            result = ("const char*", ', ""') if re.search("String|Name$", name) else ("int", "")
            yield f'template <class... A> {result[0]} {name}(A&&...) {{ return gk_closed("{name}"){result[1]}; }}'
        elif name.isupper() or name.endswith("Success") or library == "nccl":
            yield f"constexpr int {name} = {0 if name.upper().endswith('SUCCESS') else number};"
