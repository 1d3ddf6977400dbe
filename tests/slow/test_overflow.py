"""`probe` finds the size at which a 32-bit index wraps, without the memory, and `run` names a wrap that happened."""

import json

import pytest
from harness import kinds, messages, needs_gpu

KERNEL = """\
using i64 = long long;
template <class Index> __global__ void offset(const char* in, char* out, int rows, int width) {
    for (int row = blockIdx.x; row < rows; row += gridDim.x)
        for (int i = threadIdx.x; i < width; i += 32) out[Index(row) * width + i] = in[Index(row) * width + i];
}
__global__ void bound(const char* in, char* out, int rows, int width) {
    for (i64 i = blockIdx.x * 32LL + threadIdx.x; i < rows * width; i += gridDim.x * 32LL) out[i] = in[i];
}
__global__ void hashed(const char* in, char* out, int rows, int width) {
    for (i64 row = blockIdx.x; row < rows; row += gridDim.x)
        for (unsigned i = threadIdx.x; i < width; i += 32) {
            unsigned key = unsigned(row) * 8191 + i, mixed = key * 2654435761u;
            char noise = in[key % width] ^ in[key % 7 % width] ^ in[key & (width > 1)] ^ in[(mixed >> 20) % width];
            out[row * width + i] = noise < 0 ? 0 : in[row * width + i];
        }
}
__global__ void odd(const char* in, char* out, int rows, int width) {
    for (int i = threadIdx.x; i < width; i += 32) out[i64(blockIdx.x) * width + i] = in[int(blockIdx.x) * 66667 + i];
}
__global__ void unrolled(const char* in, char* out, int rows, int width, int each) {
    for (int row = blockIdx.x * each; row < min(int(blockIdx.x + 1) * each, rows); row++)
        out[i64(row * width) + threadIdx.x] = in[i64(row * width) + threadIdx.x];
}
template <class Index> __global__ void gather(const char* in, const int* rows, char* out, int width) {
    for (int i = threadIdx.x; i < width; i += 32) out[blockIdx.x * width + i] = in[Index(rows[blockIdx.x]) * width + i];
}
__global__ void late_hash(const char* in, char* out, int rows, int width) {
    for (i64 row = blockIdx.x; row < rows; row += gridDim.x)
        for (int i = threadIdx.x; i < width; i += 32)
            out[row * width + i] = in[unsigned(row) * 100003u >> 22] < 0 ? 0 : in[row * width + i];
}
__global__ void tiles(const char* in, char* out, i64 n) {
    for (i64 i = blockIdx.y * 16384LL + threadIdx.x; i < min(n, blockIdx.y * 16384LL + 16384); i += 256) out[i] = in[i];
}
"""
MORE = """
class Odd(Copy):
    width = 66667
    def launch(self, dev, x, output): dev.kernel("kernel.cu", "odd")(self.rows, 32, (x, output, self.rows, self.width))

class Unrolled(Copy):
    width = 32
    def launch(self, dev, x, output):
        each = -(-self.rows // 512)
        dev.kernel("kernel.cu", "unrolled")(-(-self.rows // each), 32, (x, output, self.rows, 32, each))

class Aligned(Copy):
    assumes = (*Copy.assumes, "rows % 8 != 0")

class Gather(Copy):
    def inputs(self, rng): return super().inputs(rng) | {"picks": rng.integers(0, self.rows, 2, np.int32)}
    def golden(self, x, picks): return x[picks]
    def launch(self, dev, x, picks, output): dev.kernel("kernel.cu", self.kernel)(2, 32, (x, picks, output, self.width))

class Tiles(Copy):
    width = 1
    def launch(self, dev, x, output):
        assert x.size < 2**29 or not self.kernel
        dev.kernel("kernel.cu", "tiles")((1, -(-x.size // 16384)), 256, (x, output, x.size))
"""
LAUNCHERS = """\
#include <stdexcept>
template <class Size> struct Job { const char* in; char* out; Size size; };
template <class Size> __global__ void copy(Job<Size> job) {
    if (size_t i = size_t(blockIdx.x) * 256 + threadIdx.x; (long long)i < job.size) job.out[i] = job.in[i];
}
template <class Size> void run(const char* in, char* out, long long size) {
    copy<<<(size + 255) / 256, 256>>>(Job<Size>{in, out, Size(size)});
}
void narrow(const char* in, char* out, long long size) { run<int>(in, out, size); }
void wide(const char* in, char* out, long long size) { run<long long>(in, out, size); }
template <class Size> __global__ void copy_many(Job<Size> job) {
    if (long long i = blockIdx.x * 256LL + threadIdx.x; i < job.size) job.out[i] = job.in[i];
}
template <class Size> void dispatch(const char* in, char* out, long long size) {
    if (size >> 31) copy_many<<<(size + 255) / 256, 256>>>(Job<Size>{in, out, Size(size)});
    else run<int>(in, out, size);
}
void half_widened(const char* in, char* out, long long size) { dispatch<int>(in, out, size); }
void widened(const char* in, char* out, long long size) { dispatch<long long>(in, out, size); }
void checked(const char* in, char* out, long long size) {
    if (size % 2048 || size >> 31) throw std::invalid_argument("no such size");
    run<int>(in, out, size);
}
void aborting(const char* in, char* out, long long size) { size >> 31 ? abort() : run<int>(in, out, size); }
"""
SUITE = """
@dataclass(frozen=True)
class Copy:
    kernel: str
    rows: int = 3
    width = 1024
    assumes = ("values", "padding", "placement", "seeds", "rows == 0")

    def inputs(self, rng): return {"x": rng.integers(0, 99, (self.rows, self.width)).astype(np.int8)}
    def golden(self, x): return x.copy()
    def launch(self, dev, x, output):
        arguments = (x, output, self.rows, self.width)
        dev.kernel("kernel.cu", self.kernel)(min(self.rows, 65535), 32, arguments)

class Promised(Copy):
    assumes = (*Copy.assumes, "rows > 2000000")

class Chunked(Copy):
    def launch(self, dev, x, output):
        kernel = "offset<int>" if x.size < 2**30 else "offset<i64>"
        dev.kernel("kernel.cu", kernel)(min(self.rows, 65535), 32, (x, output, self.rows, self.width))
"""
CASES = {
    "signed": 'Copy("offset<int>")',
    "unsigned": 'Copy("offset<unsigned>")',
    "bound": 'Copy("bound")',
    "wide": 'Copy("offset<i64>")',
    "hashed": 'Copy("hashed")',
    "promised": 'Promised("offset<int>")',
    "dispatched": 'Chunked("")',
}


def probed(project, *arguments, backend="sim", cases=CASES, code=MORE, kernel=KERNEL):
    listed = ", ".join(f'"{name}": {case}' for name, case in cases.items())
    project.add_suite(f"{{{listed}}}", code=SUITE + code, kernel=kernel)
    project("probe", *arguments, "--backend", backend, "--seconds", 0, "--memory", 80, "--json", "report.json")
    cases = json.loads((project.root / "report.json").read_text())["cases"]
    return {case["id"].partition(".")[2]: case for case in cases}


def test_a_wrap_within_reach_fails_and_any_other_is_a_note(project):
    cases = probed(project, "--all", "--reach", 7)
    assert {name for name, case in cases.items() if case["status"] != "pass"} == {"signed", "bound"}
    for name, line in (("signed", 4), ("bound", 7)):
        assert kinds(cases[name]) == ["overflow"]
        assert f"kernel.cu:{line} wraps from about rows = 2,097,15" in messages(cases[name])
        assert "by running the grid's first and last blocks" in cases[name]["findings"][0]["details"][1]
    assert cases["signed"]["probe"]["assumes"].endswith('"rows > 1048576")')
    notes = {name: " ".join(case["notes"]) for name, case in cases.items()}
    assert "rows = 4,194,30" in notes["unsigned"] and "beyond --reach" in notes["unsigned"]
    assert "assumes otherwise" in notes["promised"]
    assert "kernel.cu:12" not in notes["hashed"] and "kernel.cu:13" not in notes["hashed"]
    assert probed(project, "unsigned")["unsigned"]["status"] == "fail"


def test_it_is_found_in_every_shape_of_kernel(project):
    cases = {"odd": 'Odd("")', "unrolled": 'Unrolled("", 64)', "aligned": 'Aligned("offset<int>", 8)'}
    cases |= {"gather": 'Gather("gather<int>")', "wide": 'Gather("gather<i64>")'}
    cases |= {"grid": 'Tiles("")', "refused": 'Tiles("checked")', "hash": 'Copy("late_hash")'}
    found = probed(project, "--all", cases=cases)
    assert {name: kinds(case) for name, case in found.items()} == {
        **{name: ["overflow"] for name in ("odd", "unrolled", "aligned", "gather")},
        **{"wide": [], "grid": ["launch"], "refused": [], "hash": []},
    }
    assert "rows = 32,21" in messages(found["odd"]) and "rows = 2," in messages(found["gather"])
    assert found["grid"]["probe"]["assumes"].endswith('"rows > 536870912")')


def test_host_code_may_refuse_a_size_but_not_narrow_it(project):
    code = """
class Launched(Copy):
    def launch(self, dev, x, output): dev.function("kernel.cu", self.kernel)(x, output, x.size)
"""
    names = ("narrow", "half_widened", "wide", "widened", "checked", "aborting")
    cases = {name: f'Launched("{name}", 4)' for name in names}
    found = probed(project, "--all", cases=cases, code=code, kernel=LAUNCHERS)
    assert [kinds(case) for case in found.values()] == [["overflow"], ["overflow"], [], [], [], []]
    assert "narrowed to 32 bits on its way to cases/demo/kernel.cu:4" in messages(found["narrow"])


@needs_gpu
def test_a_gpu_confirms_it(project):
    project.write("pyproject.toml", '[tool.goldenkit]\nbackends = ["cuda", "sim"]\n')
    (finding,) = probed(project, "signed", backend="cuda")["signed"]["findings"]
    assert any(line.startswith("confirmed on the GPU") for line in finding["details"])


@pytest.mark.parametrize(("index", "kind"), [("int", "out-of-bounds"), ("unsigned", "overflow")])
def test_run_names_a_wrap_as_the_cause(project, index, kind):
    kernel = f"""\
        __global__ void twice(const float* in, float* out, {index} up, {index} down) {{
            out[threadIdx.x] = 2 * in[{index}(threadIdx.x) * up / down];
        }}
    """
    launch = (
        'def launch(self, dev, src0, output): dev.kernel("kernel.cu", "twice")(1, 64, (src0, output, 2**27, 2**27))'
    )
    finding = project.add_kernel(kernel, launch).run(backend="sim").only["findings"][0]
    assert finding["kind"] == kind
    assert "wrapped at cases/demo/kernel.cu:2" in " ".join([finding["message"], *finding["details"]])
