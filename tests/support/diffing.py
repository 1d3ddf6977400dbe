"""Writes files and trees as other tools do, and runs `goldenkit diff` on them without a process for each call."""

import contextlib
import io
import json
import signal
import sys
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
from harness import Outcome

from goldenkit.cli.main import main

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4096\n"
SAFETENSORS_NAMES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "int32": "I32"}


def command(*arguments):
    """In the working directory. An exception that would be a traceback is raised."""
    text = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["goldenkit", *map(str, arguments)]),
        mock.patch.object(signal, "signal"),
        contextlib.redirect_stdout(text),
        contextlib.redirect_stderr(text),
    ):
        try:
            main()
        except SystemExit as ending:
            return Outcome(ending.code or 0, text.getvalue())


def diff(*arguments):
    report = Path("diff.json")
    outcome = command("diff", *arguments, "--json", report)
    outcome.report = json.loads(report.read_text()) if report.exists() else None
    return outcome


def write(path, data):
    """An array goes in raw, whatever the file's name."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data if isinstance(data, bytes) else data.tobytes())
    return path


def write_tree(root, cases):
    for case, files in cases.items():
        for name, data in files.items():
            write(Path(root, case, name), data)
    return root


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(compressed=False, **arrays):
    buffer = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(buffer, **arrays)
    return buffer.getvalue()


def safetensors(**arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": SAFETENSORS_NAMES[array.dtype.name], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def zip_of(entries, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data if isinstance(data, bytes) else data.tobytes())
    return buffer.getvalue()


def changes(outcome):
    return {case["id"]: (case["change"], case["status"]) for case in outcome.report["cases"]}


def statuses(outcome):
    return {case["id"]: case["status"] for case in outcome.report["cases"]}
