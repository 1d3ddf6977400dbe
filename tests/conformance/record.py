"""Keeps a GPU's answers. On a GPU of sm_90, from the repository's root:

scripts/goldenkit run --all --cases tests/conformance --backend cuda --golden FOLDER
.venv/bin/python tests/conformance/record.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from answers import record
from suite import BATCHES


def outputs(folder):
    rows = {}
    for case, batch in BATCHES.items():
        output = np.fromfile(Path(folder, f"Conformance.{case}", "output.bin"), "<u8")
        rows |= zip(batch.names, output.reshape(len(batch.names), -1), strict=True)
    return rows


if __name__ == "__main__":
    record(outputs(sys.argv[1]))
