import copy
import json
import random

import numpy as np
import pytest
from harness import ROOT
from msgspec.structs import replace
from reported import CONTROLS, MARKUP, everywhere, judged, one_of_each_change, run_of

from goldenkit.core.errors import GoldenkitError, StoreError
from goldenkit.core.results import Status
from goldenkit.report.console import Screen
from goldenkit.report.html import html_report
from goldenkit.report.junit import junit_report
from goldenkit.report.markdown import markdown_report
from goldenkit.report.merge import merge
from goldenkit.report.terminal import print_report
from goldenkit.store.formats import report as report_format
from goldenkit.store.formats.report import parse_report, read_report, report_bytes

RELEASED = ROOT / "tests/formats/1/report.json"
ODD_VALUES = [None, True, -1, 0, 3, 2**62, 10**400, 0.5, -1e300, float("nan"), "", "fail", "\ud800", [], [[]], {}]


def places(value, path=()):
    yield path, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from places(item, (*path, key))


def with_value(document, path, value):
    """`...` removes it."""
    holder = document = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    if value is ...:
        del holder[path[-1]]
    return json.dumps(document).encode()


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/formats/*/report.json")), ids=lambda path: path.parent.name)
def test_a_released_report_opens_whole(file):
    written = dict(places(json.loads(report_bytes(read_report(file)))))
    for path, value in places(json.loads(file.read_bytes())):
        assert isinstance(value, dict | list) or written[path] == value, path


@pytest.mark.parametrize(
    "run", [one_of_each_change(), everywhere(MARKUP + CONTROLS, kind="from a later version"), run_of()]
)
def test_what_is_written_is_read_back(run):
    assert parse_report(report_bytes(run), "r.json") == run


def test_a_bare_report_with_unknown_fields_is_enough():
    run = parse_report(b'{"format": 1, "new": [1], "cases": [{"id": "A.b", "status": "fail", "new": {}}]}', "r.json")
    assert [(case.id, case.status) for case in run.cases] == [("A.b", Status.FAIL)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_saved_on_windows_opens(encoding):
    assert parse_report(RELEASED.read_text().replace("\n", "\r\n").encode(encoding), "r.json") == read_report(RELEASED)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b'{"format": 1, "cas', "cut short"),
        (b"\x89PNG\xff", "not JSON"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[]", "not a goldenkit report"),
        (b'{"format": 1, "id": "a manifest"}', "not a goldenkit report"),
        (b'{"format": 2}', "Upgrade goldenkit"),
        (b'{"format": 1, "cases": [{"id": "a"}]}', "missing required field `status` - at `$.cases[0]`"),
        (b'{"format": 1, "cases": [{"id": "a", "status": "ok"}]}', "'ok' - at `$.cases[0].status`"),
        (b'{"format": 1, "cases": [{"id": "a", "status": "fail"}, {"id": "a", "status": "pass"}]}', "'a' 2 times"),
        (b'{"format": 1, "cases": [], "seconds": NaN}', "at `$.seconds`"),
        (b'{"format": 1, "cases": [], "shard": {"index": 1, "count": 10001, "selection": ""}}', "<= 10000"),
        (b'{"format": 1, "cases": [' + b"0," * 200_000 + b"0]}", "more than 200,000 cases"),
        (b"[" + b"[]," * 5_000_000 + b"0]", "more than 10,000,000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_report_is_refused_with_its_name_and_the_cause(data, cause):
    with pytest.raises(StoreError, match=r"^r\.json ") as raised:
        parse_report(data, "r.json")
    assert cause in str(raised.value)


def test_a_file_past_the_limit_is_not_read_to_its_end(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(StoreError, match="larger than 256 MiB"):
        read_report(tmp_path / "huge.json")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("slice_shape",), [10**9, 10**9]),
        (("cell_shape",), [0, 1]),
        (("shape",), [1] * 65),
        (("planes", 0, "rows", 0), "1 1 0 1 1 0"),
        (("planes", 0, "rows", 0), "many 1 0 1 1 0;"),
        (("histogram", "right"), []),
    ],
)
def test_a_picture_that_could_not_be_drawn_is_refused(path, value):
    document = json.loads(report_bytes(run_of(judged("A.b", np.ones(2), np.zeros(2)))))
    with pytest.raises(StoreError, match="picture"):
        parse_report(with_value(document, ("cases", 0, "outputs", 0, "pictures", 0, *path), value), "r.json")


def test_failures_keep_their_maps_when_room_runs_out(monkeypatch):
    close, far = judged("A.close", np.ones(64) + 1e-9, np.ones(64)), judged("A.far", np.zeros(64), np.ones(64))
    monkeypatch.setattr(report_format, "MOST_MAP_BYTES", len(close.outputs[0].pictures[0].planes[0].rows[0]))
    first, second = parse_report(report_bytes(run_of(close, far)), "r.json").cases
    assert first.outputs[0].pictures == (replace(close.outputs[0].pictures[0], planes=()),)
    assert second == far


def test_a_damaged_report_is_refused_or_renders_in_every_format():
    rng, data = random.Random(5), RELEASED.read_bytes()
    document, opened, refused = json.loads(data), [], 0
    paths = [path for path, _ in places(document) if path]
    for _ in range(1500):
        at = rng.randrange(len(data))
        if rng.random() < 0.3:
            damaged = data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(4) :]
        else:
            damaged = with_value(document, rng.choice(paths), rng.choice([..., *ODD_VALUES]))
        try:
            opened.append(merge({"r.json": parse_report(damaged, "r.json")}, allow_missing=True))
        except GoldenkitError:
            refused += 1
    assert min(len(opened), refused) > 200
    for run in opened[:60]:
        print_report(Screen(), run)
        assert all(render(run) for render in (junit_report, markdown_report, html_report))
        assert len(parse_report(report_bytes(run), "r.json").cases) == len(run.cases)
