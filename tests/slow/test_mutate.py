"""`goldenkit audit --mutate`."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import DOUBLE_KERNEL, kinds, messages, snapshot

from goldenkit.tools.audit.mutants import read_file
from goldenkit.tools.audit.syntax import reachable


def mutate(project, *arguments, backend="sim"):
    outcome = project("audit", "--mutate", "--all", "--backend", backend, "--json", "report.json", "-j1", *arguments)
    outcome.report = json.loads((project.root / "report.json").read_text())
    return outcome


def fates(outcome):
    return {mutant["after"]: mutant for mutant in outcome.only["mutation"]["mutants"]}


def mutants_of(code):
    return read_file(Path("kernel.cu"), code)[1]


@pytest.mark.parametrize(
    ("statement", "fault", "expected"),
    [
        ("f(i < n);", "bound", ["f(i <= n);"]),
        ("f(a - b, !c);", "operator", ["f(a + b, !c);", "f(a - b, c);"]),
        ("x = fmaxf(a, b);", "operator", ["x = fminf(a, b);"]),
        ("f(7u, 0xff, 0.5f);", "constant", ["f(8u, 0xff, 0.5f);", "f(7u, 0xfe, 0.5f);", "f(7u, 0xff, 0.25f);"]),
        ("__shared__ __align__(16) int s[32];", "constant", ["__shared__ __align__(16) int s[31];"]),
        ("x = a[i][j];", "indices", ["x = a[j][i];"]),
        ("x = row * width + column;", "indices", ["x = column * width + row;"]),
        ("f(blockIdx.x, blockIdx.y);", "indices", ["f(blockIdx.y, blockIdx.y);", "f(blockIdx.x, blockIdx.x);"]),
        ("__syncthreads(); group.sync(); x = __ballot_sync(m, p);", "barrier", [";", ";"]),
        ("if (past) return;", "guard", ["if (false) return;"]),
        ("if (inside) f();", "guard", ["if (true) f();"]),
        ("out[i] = x; *p = y; local = z;", "store", [";", ";"]),
        ("x = atomicMax(p, v);", "atomic", ["x = plainMax(p, v);"]),
        ('/* 1 + 1 */ static_assert(1 < 2); assert(i < 3); printf("1", 2); g<int>("a < 1");', None, []),
    ],
)
def test_the_faults_of_a_statement(statement, fault, expected):
    mutants = mutants_of(f"__global__ void __launch_bounds__(64) k() {{\n{statement}\n}}")
    assert [mutant.after for mutant in mutants if fault in (None, mutant.fault)] == expected
    assert {mutant.line for mutant in mutants} <= {2}


def test_edits_keep_the_rest_of_a_file_as_it_is():
    code = "\ufeff// größe\r\n#if N > 1\r\n#define NEXT(i) \\\r\n ((i) * k)\r\n#endif\r\nvoid f() { a[i] =\r\n b; }\r\n"
    macro, store = mutants_of(code)
    assert (macro.line, macro.edit.applied(code)) == (4, code.replace("*", " + "))
    assert (store.line, store.edit.applied(code)) == (6, code.replace("a[i] =\r\n b", "  \n"))


def test_a_kernel_reaches_what_it_names_and_every_operator():
    lines = [
        "constexpr int Tile = 4;",
        "#define WIDTH Tile",
        "namespace n { __device__ int helper() { return WIDTH; } }",
        "__device__ V operator+(V, V) { return {}; }",
        'extern "C" __global__ void one() { n::helper(); }',
        "template <class T> __global__ void __cluster_dims__(2, 1, 1) two() {}",
    ]
    definitions, _ = read_file(Path("kernel.cu"), "\n".join(lines))
    assert reachable(definitions, "one", ()) == set(definitions[:5])
    assert reachable(definitions, "two<int>", ()) == {definitions[3], definitions[5]}
    assert reachable(definitions, "made_by_a_macro", ()) == set(definitions)


def test_a_stronger_case_kills_the_survivors_and_nothing_is_left_behind(project, backend):
    project.add_suite('{"whole_blocks": Double(128)}')
    assert project.run(backend=backend).code == 0
    cache = Path(os.environ["GOLDENKIT_CACHE"])
    before = snapshot(project.root / "cases"), snapshot(project.golden)
    weak = mutate(project, "--min-score", "90", backend=backend)
    assert (weak.code, kinds(weak.only)) == (1, ["weak", "survivor", "survivor"])
    assert "cases/demo/kernel.cu:3: if (i < n) out[i] = 2 * in[i];  =>  if (i <= n) out[i] = 2 * in[i];" in weak.text
    assert "6 of 8 mutants killed (75%)" in weak.text
    assert (snapshot(project.root / "cases"), snapshot(project.golden)) == before
    copies = os.fsencode(f"{project.root}/cases")
    assert not [path for path in cache.glob("entries/.*.partial/*") if (path / os.fsdecode(copies[1:])).exists()]
    kept = (path.read_bytes() for path in cache.glob("entries/[!.]*/[!.]*") if path.is_file())
    assert not [data for data in kept if re.search(rb"\.partial/\d+" + re.escape(copies), data)]

    project.edit("cases/demo/suite.py", "Double(128)", 'Double(128), "ragged": Double(100)')
    strong = mutate(project, "--min-score", "100", "--jobs", "2", backend=backend)
    assert (strong.code, strong.only["mutation"]["score"]) == (0, 100)


def test_what_counts(project, backend):
    kernel = """\
    #include "../shared/linked.cuh"
    template <bool Fancy> __device__ float factor(float x) { return Fancy ? -x : x; }
    __device__ float unused(float x) { return -x; }
    __global__ void twice(const float* in, float* out, int n) {
        for (int i = threadIdx.x; i < n; i += blockDim.x) *(out + i) = doubled(factor<false>(*in));
    }
    """
    code = """
    class Same(Double):
        def golden(self, src0):
            return np.full(self.n, 2 * src0[0])
    """
    project.add_suite('{"small": Same(40)}', code=code, kernel=kernel)
    header = """\
    __device__ float doubled(float x) {
        int zero{}, bits = __float_as_int(x);
        float terms[] = {__int_as_float(bits + zero), x};
        __shared__ volatile bool done;
        while (done = true, !done) {}
        return *terms + *(sizeof(char) + terms);
    }
    """
    project.write("library/real.cuh", header)
    (project.root / "cases/shared").mkdir()
    (project.root / "cases/shared/linked.cuh").symlink_to(project.root / "library/real.cuh")
    outcome = mutate(project, backend=backend)
    found = {after: (mutant["fate"], mutant["reason"]) for after, mutant in fates(outcome).items()}
    assert found["return Fancy ? x : x;"] == ("survived", "no chosen case compiles this code")
    assert found["return x;"] == ("survived", "no chosen case uses this code")
    assert found["return *terms + *(sizeof(char) - terms);"] == ("not-compiling", "")
    assert found["while (done = false, !done) {}"] == ("killed", "timeout in Demo.small")
    assert fates(outcome)["while (done = false, !done) {}"]["file"] == "library/real.cuh"
    assert outcome.code == 0


def test_the_same_code_does_not_count_and_skipped_code_is_not_judged(project):
    kernel = """\
    __global__ void twice(const float* in, float* out, int n) {
        int zero{};
        out[threadIdx.x + zero] = in[threadIdx.x] + in[threadIdx.x];
    }
    __global__ void hopper(float* out) { asm volatile("fence.proxy.async;"); }
    #if 0
    } ) @
    #endif
    """
    code = """
    class Hopper(Double):
        requires = "cuda"

        def launch(self, dev, output):
            dev.kernel("kernel.cu", "hopper")(1, 1, (output,))
    """
    project.add_suite('{"small": Double(64), "hopper": Hopper(1)}', code=code, kernel=kernel)
    project.write("cases/demo/forgotten.cu", DOUBLE_KERNEL)
    outcome = mutate(project)
    mutants = outcome.only["mutation"]["mutants"]
    assert [mutant["fate"] for mutant in mutants] == ["killed", "same-code", "killed", "not-judged"]
    assert "2 of 2 mutants killed (100%); not counted: 1 same code, 1 not judged" in outcome.text
    assert "1 mutant of cases/demo/kernel.cu not judged: its cases cannot run on sim" in outcome.text
    assert "cases/demo/forgotten.cu is not judged" in outcome.text
    assert "cases/demo/kernel.cu:7 is beyond the parser" in outcome.text


def test_lost_atomics_and_barriers_are_killed(project, backend):
    kernel = """\
    __global__ void count(int* total) {
        __shared__ int own;
        if (!threadIdx.x) own = {};
        __syncthreads();
        atomicAdd(&own, threadIdx.x);
        __syncthreads();
        if (!threadIdx.x) *total = own;
    }
    """
    code = """
    class Count(Double):
        def golden(self):
            return np.int32([sum(range(self.n))])

        def launch(self, dev, output):
            dev.kernel("kernel.cu", "count")(1, self.n, (output,))
    """
    outcome = mutate(project.add_suite('{"small": Count(1024)}', code=code, kernel=kernel), backend=backend)
    by_place = {(mutant["line"], mutant["fault"]): mutant["fate"] for mutant in outcome.only["mutation"]["mutants"]}
    assert by_place[5, "atomic"] == "killed"
    # A GPU may well run the warps in the lucky order.
    if backend != "cuda":
        assert by_place[4, "barrier"] == by_place[6, "barrier"] == "killed"


def test_limit_takes_the_same_sample_each_time(project):
    first, second = (fates(mutate(project.add_suite(), "--limit", "1")) for _ in range(2))
    assert len(first) == 1
    assert first == second


def test_no_score_when_the_unmutated_kernel_fails(project):
    outcome = mutate(project.add_suite(kernel=DOUBLE_KERNEL.replace("i < n", "i <= n")))
    assert (outcome.code, kinds(outcome.only), outcome.only["mutation"]) == (2, ["unmutated"], None)
    assert "Demo.small: out-of-bounds" in outcome.text
    assert "at cases/demo/kernel.cu:3" in outcome.text


def test_no_score_without_a_kernel_file(project):
    code = """
    class Library(Double):
        def launch(self, dev, src0, output):
            output.array[:] = 2 * src0.array
    """
    outcome = mutate(project.add_suite('{"small": Library(8)}', code=code))
    assert outcome.code == 2
    assert "no mutant counts" in messages(outcome.only)
