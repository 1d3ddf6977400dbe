"""On a GPU a large case is judged where it lies. Every fault must still be found, and named as for a small one."""

import numpy as np
import pytest
from harness import Project, kinds, messages, needs_gpu

pytestmark = needs_gpu
SIZE = 3_000_001
KERNEL = """
__global__ void twice(float* in, float* out, int n, int fault) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    bool last = i == n - 1;
    if (i >= n || (last && fault == 1)) return;
    float value = 2.00002f * in[i];
    if (last && fault == 2) value += 1e-3f;
    if (last && fault == 3) in[i] = 0;
    if (last && fault == 4) out[n] = 0;
    if (last && fault == 5) value += out[i];
    out[i] = value;
}
"""
CODE = """
import itertools

@dataclass(frozen=True)
class Faulty(Double):
    fault: int

    def launch(self, dev, src0, output):
        dev.kernel("kernel.cu", "twice")(-(-self.n // 256), 256, (src0, output, self.n, int(self.fault)))

class InPlace(Faulty):
    def golden(self, src0):
        return gk.Expect(2 * src0, start="src0")

class SecondLaunch:
    launches = itertools.count(1)

    def __int__(self):
        return 2 * (next(self.launches) == 2)

class Flaky(Double):
    fault, launch = SecondLaunch(), Faulty.launch
"""
FAULTS = {"unwritten": 1, "mismatch": 2, "input-modified": 3, "out-of-bounds": 4, "uninitialised": 5}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    cases = {kind: f"Faulty({SIZE}, {fault})" for kind, fault in {"right": 0, **FAULTS}.items()}
    cases |= {"in_place": f"InPlace({SIZE}, 0)", "race": f"Flaky({SIZE})"}
    table = "{" + ", ".join(f"{name!r}: {case}" for name, case in cases.items()) + "}"
    project = Project(tmp_path_factory.mktemp("large")).add_suite(table, code=CODE, kernel=KERNEL)
    project.cases = project.run(backend="cuda").cases
    return project


@pytest.mark.parametrize("name", ["right", "in_place"])
def test_a_pass_writes_the_kernels_own_output(project, name):
    assert project.cases[f"Demo.{name}"]["tolerance_used"] == pytest.approx(0.1, rel=0.05)
    source, output = (np.fromfile(project.golden / f"Demo.{name}/{file}.bin", "f4") for file in ("src0", "output"))
    assert (output == np.float32(2.00002) * source).all()


@pytest.mark.parametrize("kind", [*FAULTS, "race"])
def test_fault(project, kind):
    case = project.cases[f"Demo.{kind}"]
    assert case["status"] == "fail"
    assert kind in kinds(case), messages(case)
