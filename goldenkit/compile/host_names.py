"""The names and headers that only host code uses."""

import re

_STANDARD_NAMES = (
    "vector string string_view to_string map unordered_map set unordered_set list deque queue function optional "
    r"unique_ptr shared_ptr make_unique make_shared \w*stream endl chrono thread mutex \w+_error exception "
    r"invalid_argument out_of_range mt19937\w* random_device \w+_distribution getenv"
)
# Each of these is taken with or without .h, and the C ones also as <cname>.
_SYSTEM_HEADERS = (
    "any atomic bitset chrono condition_variable deque exception filesystem format fstream functional future iomanip "
    "ios iosfwd iostream istream iterator list map memory mutex numeric optional ostream queue random regex set "
    "sstream stack stdexcept string_view thread typeinfo unordered_map unordered_set variant vector "
    "c?ctype c?errno c?locale c?signal c?stdarg c?time dirent dlfcn fcntl getopt malloc mpi omp pthread unistd windows"
)
_LIBRARY_HEADERS = (
    r"(ATen|c10|torch|TH|THC|pybind11|nanobind|gtest|benchmark|nvtx3|opencv2|sys|bits|arpa|netinet|GL)/.*|Python\.h"
    r"|(cublas\w*|cudnn\w*|cufft\w*|cusolver\w*|cusparse\w*|curand|cuda_(profiler_api|gl_interop)|nccl|nvml|nvToolsExt)\.h"
    r"|helper_(cuda|functions|gl|string|timer)\.h|thrust/(device|host)_vector\.h"
)

HOST_HEADER = re.compile(rf"({'|'.join(_SYSTEM_HEADERS.split())})(\.h)?|string|{_LIBRARY_HEADERS}")
TORCH_TYPE = re.compile(r"\b(at|c10|torch)::")
HOST_CODE = re.compile(
    r"<<<|\bcuda[A-Z]\w*\s*[(<]|\bcuda(Error|Stream|Event)_t\b|\bcu(blas|dnn|fft|solver|sparse)[A-Z]"
    r"|\b(at|c10|torch|py|pybind11)::|\bnamespace (at|c10|torch|py|pybind11)\b|\b(TORCH|AT|PYBIND11)_[A-Z]"
    rf"|\bstd::({'|'.join(_STANDARD_NAMES.split())})\b|\b(throw|cout|cerr|stderr|stdout)\b"
    r"|\b(main|exit|s?rand|fopen)\s*\(|^(?!.*\b__device__\b).*\b__host__\b",
    re.MULTILINE,
)
INCLUDED = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)


def has_host_code(text: str) -> bool:
    return bool(HOST_CODE.search(text)) or any(map(HOST_HEADER.fullmatch, INCLUDED.findall(text)))
