"""The script that goldenkit replaces: one launch on a zeroed output, and assert_allclose. Takes a case directory."""

import sys
from pathlib import Path

import cupy
import numpy as np

directory, kernel_file = Path(sys.argv[1]), Path(__file__).parent / "cases/harness/scale.cu"
source = cupy.asarray(np.fromfile(directory / "src0.bin", np.float32))
output = cupy.zeros_like(source)
cupy.RawKernel(kernel_file.read_text(), "scale")((source.size // 256,), (256,), (source, output))
result = output.get()
# As `run` does: overwriting in place would make some file systems flush.
(directory / "output.bin").unlink(missing_ok=True)
result.tofile(directory / "output.bin")
np.testing.assert_allclose(result, np.fromfile(directory / "golden.bin", np.float32), rtol=1e-4, atol=1e-4)
