"""`goldenkit diff GOLDEN OUTPUT`, on clean files and on files as people leave them."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest
from diffing import LFS_POINTER, command, diff, npy, npz, safetensors, write
from harness import kinds, messages

from goldenkit.core.codec import encode
from goldenkit.store.formats import transposing

GOLDEN = np.random.default_rng(0).standard_normal((16, 64)).astype(np.float32)
NEAR = np.nextafter(GOLDEN, np.float32(9))
WRONG = GOLDEN.copy()
WRONG[3, 48:] += 1

FORMS = {
    "plain.bin": lambda array: array.tobytes(),
    "plain.npy": npy,
    "plain.npz": lambda array: npz(x=array),
    "packed.npz": lambda array: npz(True, y=np.asfortranarray(array)),
    "plain.safetensors": lambda array: safetensors(z=array),
    "fortran.npy": lambda array: npy(np.asfortranarray(array)),
    "big-endian.npy": lambda array: npy(array.astype(">f4")),
    "renamed.bin": npy,
    "archive.bin": lambda array: npz(x=array),
    "résultat final.NPY": npy,
    "UPPER.SAFETENSORS": lambda array: safetensors(z=array),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(golden, output, *options, names=("golden.bin", "output.bin")):
    return diff(write(names[0], golden), write(names[1], output), *options)


@pytest.mark.parametrize("first", FORMS)
def test_every_mix_of_forms_gives_the_same_verdict(first):
    for second, (output, code) in zip(FORMS, itertools.cycle([(NEAR, 0), (WRONG, 1)]), strict=False):
        raw = first == second == "plain.bin"
        options = ("--dtype", "float32", "--shape", "16x64") if raw else ()
        outcome = files(FORMS[first](GOLDEN), FORMS[second](output), *options, names=(f"a/{first}", f"b/{second}"))
        assert outcome.code == code, (second, outcome.text)
        assert not code or "row 3, columns 48-63" in messages(outcome.only)


@pytest.mark.parametrize("shape", ["16x64", "16,64", "16X64", "(16, 64)", "[16, 64]", "16 64", "16×64", "-1,64"])
def test_spellings_of_a_shape(shape):
    assert files(GOLDEN, NEAR, "--dtype", "fp32", f"--shape={shape}").only["outputs"][0]["shape"] == [16, 64]


@pytest.mark.parametrize("shape", ["16x", "1.5", "-2,4", "-1,-1", ",".join("1" * 33)])
def test_a_bad_shape_is_refused(shape):
    outcome = files(GOLDEN, GOLDEN, "--dtype", "float32", f"--shape={shape}")
    assert outcome.code == 2 and "shape" in outcome.text


def test_the_rule_decides():
    assert files(GOLDEN, NEAR, "--dtype", "float32", "--rule", "exact").code == 1
    assert files(GOLDEN, WRONG, "--dtype", "float32", "--rule", "close:atol=1.5").code == 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4"])
def test_types_that_numpy_saves_without_their_name(dtype):
    golden = (GOLDEN * 2).astype(getattr(ml_dtypes, dtype))
    wrong = golden.copy()
    wrong[5, 7] = 4 if golden[5, 7] != 4 else 2
    names = ("golden.npy", "output.bin")
    assert files(npy(golden), encode(golden), "--dtype", dtype, names=names).code == 0
    assert "element (5, 7)" in files(npy(golden), encode(wrong), "--dtype", dtype, names=names).text


def test_void_takes_the_other_sides_dtype_and_is_otherwise_bytes():
    golden = GOLDEN.astype(ml_dtypes.bfloat16)
    near = (golden.view(np.uint16) + 1).view(golden.dtype)
    assert files(npy(golden), safetensors(x=near), names=("a.npy", "b.safetensors")).code == 0
    assert files(npy(golden), npy(np.asfortranarray(golden)), names=("a.npy", "b.npy")).code == 0
    outcome = files(npy(golden), npy(near), names=("a.npy", "b.npy"))
    assert outcome.code == 1 and "--dtype bfloat16" in outcome.text


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (GOLDEN.astype(np.float64), "dtype differs"),
        (GOLDEN.view(np.uint32), "dtype differs"),
        (GOLDEN.reshape(64, 16), "shape differs"),
        (GOLDEN[:1], "shape differs"),
    ],
)
def test_another_dtype_or_shape_fails(output, words):
    outcome = files(npy(GOLDEN), npy(output), names=("a.npy", "b.npy"))
    assert outcome.code == 1 and words in outcome.text


def test_a_dtype_that_contradicts_the_golden_is_an_error():
    outcome = files(npy(GOLDEN), GOLDEN, "--dtype", "int32")
    assert outcome.code == 2 and "holds float32, not int32" in outcome.text


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8"])
def test_without_a_dtype_bytes_are_compared_and_one_is_suggested(dtype):
    golden = (GOLDEN * 20).astype(getattr(ml_dtypes, dtype, dtype))
    output = bytearray(golden.tobytes())
    assert files(golden, bytes(output)).code == 0
    output[40] ^= 1
    outcome = files(golden, bytes(output), "--rule", "close:atol=1e9")
    assert outcome.code == 1 and "the first at byte 40" in outcome.text and f"--dtype {dtype} " in outcome.text


@pytest.mark.parametrize("sides", [(LFS_POINTER, GOLDEN), (GOLDEN, LFS_POINTER), (LFS_POINTER, LFS_POINTER)])
@pytest.mark.parametrize("suffix", [".bin", ".npy", ".npz", ".safetensors"])
def test_an_lfs_pointer_is_named(sides, suffix):
    data = [side if side is LFS_POINTER else FORMS[f"plain{suffix}"](side) for side in sides]
    outcome = files(*data, names=(f"a{suffix}", f"b{suffix}"))
    assert outcome.code == 2 and "git lfs pull" in outcome.text


@pytest.mark.parametrize("options", [(), ("--dtype", "float32"), ("--dtype", "float32", "--shape", "16,64")])
@pytest.mark.parametrize(("kept", "cause"), [(0, "empty"), (1001, "cut short"), (4000, "cut short")])
def test_a_short_file_gives_both_byte_counts(options, kept, cause):
    short = GOLDEN.tobytes()[:kept]
    outcome = files(GOLDEN, short, *options)
    assert outcome.code == 1 and all(words in outcome.text for words in (f"{kept} bytes", "4096", cause))
    outcome = files(short, GOLDEN, *options)
    assert outcome.code and str(kept) in outcome.text and "4096" in outcome.text


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
@pytest.mark.parametrize("kept", [0, 5, 50, 1000])
def test_a_short_container_gives_its_size(suffix, kept):
    whole = FORMS[f"plain{suffix}"](GOLDEN)
    outcome = files(whole, whole[:kept], names=(f"a{suffix}", f"b{suffix}"))
    assert outcome.code == 2 and f"{kept} bytes" in outcome.text
    assert kept < 1000 or suffix == ".npz" or str(len(whole)) in outcome.text


def test_two_empty_files_pass_only_if_they_are_meant_to_be_empty():
    assert files(b"", b"").code == files(b"", b"", "--dtype", "float32").code == 2
    assert files(b"", b"", "--dtype", "float32", "--shape", "0,3").code == 0
    assert files(npy(GOLDEN[:0]), b"").code == 0


def test_a_size_that_fits_another_dtype():
    half = GOLDEN.astype(np.float16)
    outcome = files(half, half, "--dtype", "float32", "--shape", "16,64")
    assert outcome.code == 2 and "has 2048 bytes" in outcome.text and "fits float16" in outcome.text


def test_line_ends_that_git_converted():
    data = b"\x80\x3f\x0a\x40\x20\x41"
    converted, form = data.replace(b"\n", b"\r\n"), ("--dtype", "bf16", "--shape", "3")
    for outcome in (
        files(data, converted),
        files(converted, data, "--dtype", "bf16"),
        files(converted, converted, *form),
        files(b"\x80\x3f\n\x20\x41", data, *form),
    ):
        assert outcome.code and "line ends" in outcome.text and ".gitattributes" in outcome.text


def test_files_of_several_tensors_pair_by_name():
    names = ("a.npz", "b.safetensors")
    outcome = files(npz(k=GOLDEN, v=GOLDEN), safetensors(v=WRONG, extra=GOLDEN, k=NEAR), names=names)
    assert {output["name"]: output["wrong"] for output in outcome.only["outputs"]} == {"k": 0, "v": 16}
    assert outcome.code == 1 and "[extra] has no golden" in outcome.text
    assert diff(*names, "--tensor", "k").code == 0
    assert "no tensor 'q'" in diff(*names, "--tensor", "q").text
    assert "--tensor" in diff("a.npz", write("c.bin", NEAR)).text
    assert diff("a.npz", "c.bin", "--tensor", "v").code == 0
    lacking = files(npz(k=GOLDEN, v=GOLDEN), safetensors(k=NEAR), names=names)
    assert lacking.code == 2 and kinds(lacking.only) == ["missing"]
    assert diff(*names, "--allow-missing").code == 0


def test_records_in_either_byte_order():
    golden = np.zeros(50, [("score", "<f4"), ("index", "<i2", 2)])
    golden["score"], golden["index"] = GOLDEN[0, :50], np.arange(100).reshape(50, 2)
    output = golden.astype([("score", ">f4"), ("index", ">i2", 2)])
    assert files(npy(golden), npy(output)).code == 0
    output["index"][7, 1] = 0
    assert "output.index: 1 of 100" in files(npy(golden), npy(output)).text


@pytest.mark.parametrize("shape", [(37, 53), (300, 2), (2, 300), (5, 1, 7, 9), (3, 4, 5, 6, 2)])
def test_fortran_order_is_undone_tile_by_tile(shape, monkeypatch):
    monkeypatch.setattr(transposing, "_TILE_BYTES", 256)
    golden = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    assert files(golden, npy(np.asfortranarray(golden))).code == 0


class Intruder:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Intruder()])
    for name, data in {"a.npy": npy(objects), "a.npz": npz(x=objects), "a.pt": pickle.dumps(Intruder())}.items():
        for outcome in (diff(write(name, data), name), command("show", name)):
            assert outcome.code == 2 and "pickle" in outcome.text
    assert not (tmp_path / "unpickled").exists()


def test_wrong_calls(tmp_path):
    write("a.bin", GOLDEN)
    for arguments, words in [
        (["a.bin"], "is one file"),
        (["a.bin", "."], "two files, or two trees"),
        (["a.bin", "b.bin"], "b.bin is missing"),
        ([write("a.tar.gz", b"\x1f\x8b")], "Unpack it"),
        (["a.bin", "a.bin", "--html", "a.bin"], "a file that this command reads"),
    ]:
        outcome = command("diff", *arguments)
        assert outcome.code == 2 and words in outcome.text
    assert (tmp_path / "a.bin").read_bytes() == GOLDEN.tobytes()


@pytest.mark.parametrize("name", [name for name in FORMS if name != "plain.bin"])
def test_show_reads_the_same_files(name):
    outcome = command("show", write(name, FORMS[name](GOLDEN)), "--slice", "3,48")
    assert outcome.code == 0 and "[16, 64]" in outcome.text and str(GOLDEN[3, 48]) in outcome.text
