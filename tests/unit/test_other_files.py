"""Files that are not what they seem are named, and one bad tensor does not spoil its neighbours."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from diffing import command, diff, write, write_tree
from harness import messages


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_text_is_not_compared_as_numbers():
    name = "a.txt"
    np.savetxt(name, np.arange(16.0), fmt="%03.0f")
    outcome = diff(name, name, "--dtype", "float32")
    assert (outcome.code, "text" in outcome.text) == (2, True)


def test_a_torch_save_file_is_named():
    with zipfile.ZipFile("a.bin", "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\x02.")
    outcome = diff("a.bin", "a.bin")
    assert (outcome.code, "torch.save" in outcome.text) == (2, True)


def test_a_damaged_npz_is_refused():
    np.savez("a.npz", x=np.zeros(1 << 16, np.float32))
    data = bytearray(Path("a.npz").read_bytes())
    data[len(data) // 2] = 1
    write("a.npz", bytes(data))
    assert "CRC" in messages(diff("a.npz", "a.npz").only)


def test_a_label_in_an_npz_and_an_f6_tensor_spoil_only_themselves():
    x = np.ones(4, np.float32)
    np.savez("a.npz", x=x, label="run 12")
    entries = {"x": ("F32", [0, 16]), "six": ("F6_E2M3", [16, 19])}
    header = json.dumps(
        {name: {"dtype": d, "shape": [4], "data_offsets": at} for name, (d, at) in entries.items()}
    ).encode()
    write("b.safetensors", struct.pack("<Q", len(header)) + header + x.tobytes() + bytes(3))
    assert diff("a.npz", "b.safetensors", "--tensor", "x").code == 0
    assert diff("b.safetensors", "b.safetensors", "--tensor", "six").code == 2


def test_files_of_a_tree_that_were_not_compared_are_named():
    x = np.ones(4, np.float32)
    write_tree("tree", {"a": {"golden.bin": x, "output.bin": x}, "b": {"reference.npy": x}})
    assert "not compared: tree/b/reference.npy" in diff("tree").text


def test_show_streams_its_statistics_and_reads_any_slice():
    values = np.random.default_rng(0).normal(3, 2, (3, 500, 400)).astype(np.float32)
    np.save("a.npy", values)
    text = command("show", "a.npy", "--slice", "...,-1,7:2:-2").text
    wide = values.astype(np.float64)
    for expected in (
        f"{wide.mean():.5g}",
        f"{wide.std():.5g}",
        values.max(),
        values.min(),
        *values[:, -1, 7:2:-2].flat,
    ):
        assert f" {expected!s}" in text
