"""An artifact may come from anyone: it stays inside its tree, within limits, and its text stays text."""

import json
import os
import random
import shutil
import stat
import struct
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from diffing import command, diff, npy, npz, safetensors, statuses, write, write_tree, zip_of
from harness import ROOT, snapshot
from markdown_it import MarkdownIt

from goldenkit.store.formats import limits

ARTIFACT = ROOT / "tests/formats/1/artifact"
DATA = np.arange(24, dtype=np.float32).reshape(4, 6)
CASE = {"T.a/golden.bin": DATA, "T.a/output.bin": DATA}
FUZZ_ROUNDS = int(os.environ.get("GOLDENKIT_FUZZ_ROUNDS", 60))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(outcome, words):
    assert outcome.code == 2 and words in outcome.text, outcome.text


def with_manifest(change, case="Format.grouped"):
    folder = Path(shutil.copytree(ARTIFACT / case, f"tree/{case}"))
    manifest = json.loads((folder / "case.json").read_text())
    change(manifest)
    write(folder / "case.json", json.dumps(manifest).encode())
    return diff("tree")


@pytest.mark.parametrize("name", ["../golden.bin", "/tmp/golden.bin", "..\\golden.bin", "C:golden.bin", "a/b.bin"])
def test_a_manifest_names_only_its_own_files(name):
    refused(with_manifest(lambda manifest: manifest["outputs"]["output"].update(output=name)), "unsafe as a path")


@pytest.mark.parametrize("name", ["../x.bin", "a/../../x.bin", "/x.bin", "\\x.bin", "..\\x.bin", "C:\\x.bin"])
def test_a_zip_entry_stays_inside(name):
    refused(diff(write("a.zip", zip_of({**CASE, name: DATA}))), "leads outside it")
    assert [path.name for path in Path().iterdir()] == ["a.zip"]


def test_links_stay_inside():
    write_tree(".", {"tree/T.a": {"golden.bin": DATA}, "tree/T.b": {"golden.bin": DATA}})
    write_tree("outside", {"T.c": {"golden.bin": DATA, "output.bin": DATA}})
    Path("tree/T.a/output.bin").symlink_to("../T.b/golden.bin")
    Path("tree/T.b/output.bin").symlink_to("../../outside/T.c/output.bin")
    Path("tree/T.c").symlink_to("../outside/T.c")
    Path("tree/T.a/loop").symlink_to("..")
    Path("tree/T.a/knot").symlink_to("knot")
    outcome = diff("tree", "--allow-missing")
    assert statuses(outcome) == {"T.a": "pass", "T.b": "error", "T.c": "error"}
    assert outcome.text.count("leads outside the tree") == 2
    Path("latest").symlink_to("outside")
    assert diff("latest").code == 0


def test_only_regular_files_are_read():
    write("tree/T.a/golden.bin", DATA)
    os.mkfifo("tree/T.a/output.bin")
    refused(diff("tree"), "not a regular file")
    refused(diff("tree/T.a/golden.bin", "tree/T.a/output.bin"), "not a regular file")
    link = zipfile.ZipInfo("T.a/output.bin")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    refused(diff(write("a.zip", zip_of({"T.a/golden.bin": b"golden.bin", link: b"golden.bin"}))), "is a link")


def test_one_name_twice_is_refused():
    refused(diff(write("a.zip", zip_of({**CASE, "T.a\\output.bin": -DATA}))), "twice")
    refused(diff(write("b.zip", zip_of({**CASE, "T.a/OUTPUT.bin": -DATA}))), "one name elsewhere")


def test_nothing_is_imported(project):
    planted = b"open('imported', 'w')"
    shutil.copytree(ARTIFACT, "tree")
    for name in ("cases/format/suite.py", "tree/conftest.py", "tree/Format.stray/suite.py"):
        write(name, planted)
    assert project("diff", "tree").code == 1 and not Path("imported").exists()


def record(fields, itemsize=4):
    return {
        "fields": [{"name": f"f{n}", "dtype": "int8", "shape": [], "offset": 0} for n in range(fields)],
        "itemsize": itemsize,
    }


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"shape": [1] * 33}, "rank 33"),
        ({"shape": [0, 2**40, 2**40]}, "past the limit"),
        ({"shape": [2**40]}, "has 32 bytes"),
        ({"dtype": record(1, 2**30)}, "an element has 1073741824 bytes"),
        ({"dtype": record(1025)}, "1025 fields"),
        ({"dtype": "object"}, "unknown dtype"),
        ({"digest": "x" * limits.MANIFEST_BYTES}, f"at most {limits.MANIFEST_BYTES}"),
    ],
)
def test_limits_of_a_manifest(entry, words):
    refused(with_manifest(lambda manifest: manifest["files"]["golden.bin"].update(entry)), words)


def test_limits_of_a_header():
    refused(diff(write("a.npy", npy(np.zeros((1,) * 33))), "a.npy"), "rank 33")
    refused(diff(write("a.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff"), "a.npy"), "past the limit")
    header = b" " * limits.MANIFEST_BYTES
    refused(diff(write("a.safetensors", struct.pack("<Q", len(header)) + header), "a.npy"), "past the limit")


def test_limits_of_a_tree(monkeypatch):
    deep = {"d/" * 64 + name: data for name, data in CASE.items()}
    many = {f"T.a/{number}": b"" for number in range(100)} | CASE
    for name, entries, words in (("deep", deep, "more than 64 deep"), ("many", many, "100 entries")):
        monkeypatch.setattr(limits, "ENTRIES", 100)
        refused(diff(write(f"{name}.zip", zip_of(entries))), words)
        refused(diff(write_tree(name, {".": entries})), words)


def claiming(archive, field, size):
    """With another size in the listing of its last entry."""
    at = archive.rindex(b"PK\1\2") + {"packed": 20, "expanded": 24}[field]
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


def test_limits_of_expansion():
    padded = zip_of({"padding": bytes(1 << 20), **CASE})
    assert diff(write("a.zip", padded)).code == 0
    refused(diff(write("a.zip", claiming(padded, "expanded", 2**32 - 2))), "would expand to")
    refused(diff(write("a.zip", claiming(padded, "packed", len(padded)))), "claim more bytes")
    refused(diff(write("a.zip", zip_of(CASE, zipfile.ZIP_BZIP2))), "another method than deflate")
    # An entry that holds more than it declares is read no further, and then fails its checksum.
    longer = zip_of({**CASE, "T.a/output.bin": DATA.tobytes() + bytes(1 << 20)})
    refused(diff(write("a.zip", claiming(longer, "expanded", DATA.nbytes))), "CRC")


def test_names_and_messages_stay_text():
    hostile = "<img src=x onerror=a()>[b](c)\x1b[2J[bold]`|]]>"
    folder = Path(shutil.copytree(ARTIFACT / "Format.stray", f"tree/T.{hostile}"))
    verdict = json.loads((folder / "output.verdict.json").read_text())
    verdict["device"] = verdict["cases"][0]["findings"][0]["message"] = f"</script>\n```\n{hostile}\0\ud800"
    write(folder / "output.verdict.json", json.dumps(verdict).encode())
    write(os.fsdecode(b"tree/T.\xff/golden.bin"), DATA)
    outcome = diff("tree", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    assert outcome.code == 1 and f"T.{hostile}" in outcome.cases
    assert "\x1b" not in outcome.text and "[bold]" in outcome.text
    assert any("<img src=x" in case.get("name") for case in ElementTree.parse("r.xml").iter("testcase"))
    assert "<img" not in Path("r.html").read_text()
    assert "<img" not in MarkdownIt().enable("table").render(Path("r.md").read_text())


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8])
        data[at : at + rng.choice([length, length, length, 0])] = rng.choice(
            [rng.randbytes(length), b"\xff" * length, bytes(length), bytes(rng.choices(b"019-,()[]'<>|VOf", k=length))]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


ODD_VALUES = [None, True, -1, 0, 1, 7, 2**64, 1e400, 0.5, "", "golden.bin", "src0", "bool", "int4", "bits", "pass"]
ODD_VALUES += [
    [],
    [0],
    [8, 1],
    [[]],
    {},
    {"a": "b"},
    {"where": "src0.bin"},
    {"start": "golden.bin"},
    record(0),
    record(2),
]


def with_an_odd_value(document, rng):
    places, waiting = [], [document]
    while waiting:
        node = waiting.pop()
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            places.append((node, key))
            waiting.append(node[key])
    node, key = rng.choice(places)
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = rng.choice(ODD_VALUES)
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.npy", npy),
        ("a.npy", lambda data: npy(np.asfortranarray(data.view([("x", ">f4"), ("y", "<i2", 2)])))),
        ("a.npz", lambda data: npz(x=data, y=data)),
        ("a.npz", lambda data: npz(True, x=data)),
        ("a.safetensors", lambda data: safetensors(x=data, y=data)),
    ],
)
def test_fuzzed_tensor_files_get_a_verdict_or_a_message(name, make):
    rng, whole, codes = random.Random(0), make(DATA), set()
    write(f"whole-{name}", whole)
    for _ in range(FUZZ_ROUNDS):
        write(name, mutated(whole, rng))
        codes.add(command("diff", *rng.choice([(f"whole-{name}", name), (name, name)])).code)
    assert 2 in codes and codes <= {0, 1, 2}


def test_fuzzed_archives_never_pass_a_failure():
    rng = random.Random(0)
    whole = (
        zip_of({**CASE, "T.a/output.bin": -DATA}),
        zip_of(snapshot(ARTIFACT / "Format.in_place"), zipfile.ZIP_STORED),
    )
    codes = {command("diff", write("a.zip", mutated(rng.choice(whole), rng))).code for _ in range(FUZZ_ROUNDS)}
    assert codes == {1, 2}


@pytest.mark.parametrize("case", ["Format.grouped", "Format.records", "Format.in_place", "Format.dropped"])
def test_fuzzed_manifests_and_verdicts_get_a_verdict_or_a_message(case):
    rng, folder, codes = random.Random(0), Path(shutil.copytree(ARTIFACT / case, case)), set()
    for _ in range(FUZZ_ROUNDS):
        name = rng.choice(["case.json", "case.json", "output.verdict.json"])
        whole = (ARTIFACT / case / name).read_bytes()
        write(folder / name, with_an_odd_value(json.loads(whole), rng))
        codes.add(command("diff", *rng.choice([[folder], [ARTIFACT / case, folder], [folder, ARTIFACT / case]])).code)
        write(folder / name, whole)
    assert 2 in codes or case == "Format.in_place"
    assert codes <= {0, 1, 2}
