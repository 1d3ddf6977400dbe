"""The HTML report, in headless Chromium."""

import json
import shutil
import sys
from urllib.parse import unquote

import numpy as np
import pytest
from diffing import command, write_tree
from msgspec.structs import replace
from reported import CONTROLS, CONTROLS_SHOWN, MARKUP, everywhere, failed, judged, one_of_each_change, passed, run_of

from goldenkit.core.coverage import FileCoverage
from goldenkit.report import html
from goldenkit.report.html import html_report
from goldenkit.store.formats import report as report_format

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright, from the dev extra")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page. No page may log an error, break its own policy or ask for another file."""
    pages, problems, path = [], [], tmp_path / "report.html"

    def open_page(run, fragment="", **options):
        path.write_bytes(run if isinstance(run, bytes) else html_report(run))
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: None if request.url.startswith(path.as_uri()) else problems.append(request))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def names(page):
    return page.locator(".row .name").all_inner_texts()


def address(page):
    """Asks the page for its address, since `page.url` is a copy that hears of a script's change only later."""
    return page.evaluate("location.href")


def tip(page):
    return " ".join(page.locator("#tip").inner_text().split())


def cursor(page):
    """Puts the cursor on the first wrong cell."""
    page.locator(".plot canvas").blur()
    page.locator(".plot canvas").press("ArrowDown")
    return page.locator(".cursor").bounding_box()


def hover(page, origin, down, across):
    page.mouse.move(origin["x"] + (across + 0.5) * origin["width"], origin["y"] + (down + 0.5) * origin["height"])
    return tip(page)


def colour(page, origin, down, across):
    read = """(canvas, [x, y]) => {
        const box = canvas.getBoundingClientRect();
        return [...canvas.getContext("2d").getImageData(x - box.x, y - box.y, 1, 1).data];
    }"""
    place = origin["x"] + (across + 0.5) * origin["width"], origin["y"] + (down + 0.5) * origin["height"]
    return page.locator(".plot canvas").evaluate(read, list(place))


def test_failures_come_first_and_search_filters_and_keys_narrow_them(show):
    page = show(one_of_each_change())
    assert names(page) == ["S.broke", "S.old", "S.gone", "S.regenerated", "S.moved", "S.mended", "S.new", "S.same"]
    assert page.locator("main h2").inner_text() == "S.broke"
    assert page.locator("#plain").is_hidden()
    page.keyboard.press("j")
    assert address(page).endswith("#S.old")
    page.keyboard.press("/")
    page.keyboard.type("ONLY base")
    assert (names(page), page.locator("#count").inner_text()) == (["S.gone"], "1 of 8 cases")
    page.fill("#search", "")
    page.select_option("#kind", "race")
    assert names(page) == ["S.old"]
    page.select_option("#kind", "")
    for chip in ("drifted", "newly failing"):
        page.locator(".chips").get_by_role("button", name=chip).click()
    assert names(page) == ["S.broke", "S.moved"]
    page.locator(".chips").get_by_role("button", name="passed").click()
    assert "used 0.2% of its tolerance before, 40% now" in page.locator("main").inner_text()
    page.fill("#search", "nothing like it")
    assert page.locator("main").inner_text() == "No case matches."


def test_the_heat_map_shows_values_on_hover_for_the_chosen_slice(show):
    golden = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    output = golden.copy()
    output[0, 1, 1, 1], output[1, 2, 1, 1], output[1, 2, 3, 4] = 26.5, -1, np.nan
    page = show(run_of(judged("A.b", output, golden, where=np.arange(5) != 0)))
    origin = cursor(page)
    assert tip(page) == "[:, :, 1, 1] 2 of 6 wrong worst [1, 2, 1, 1] output -1.0 golden 106.0 error 107"
    red, _, blue, _ = colour(page, origin, 0, 0)
    assert red > 2 * blue
    page.get_by_role("button", name="[0, 1, :, :]").click()
    assert hover(page, origin, 0, 0) == "[0, 1, 1, 1] wrong output 26.5 golden 26.0 error 0.5"
    assert hover(page, origin, 2, 3) == "[0, 1, 3, 4] equal output 39.0 golden 39.0 error 0"
    assert hover(page, origin, 0, -1) == "[0, 1, 1, 0] not compared"
    page.get_by_role("button", name="[1, 2, :, :]").click()
    assert hover(page, origin, 2, 3) == "[1, 2, 3, 4] wrong output nan golden 119.0 error inf"
    assert len({tuple(colour(page, origin, *cell)) for cell in ((0, 0), (2, 3), (0, 1), (0, -1))}) == 4

    bars = []
    for bar in page.locator(".bin:has(i)").all():
        bar.hover()
        bars.append(tip(page))
    assert bars == [
        "No difference wrong 0 right 93",
        "Off by 0.32 to 0.56 wrong 1 right 0",
        "Off by 100 to 180 wrong 1 right 0",
        "NaN or Inf wrong 1 right 0",
    ]


@pytest.mark.parametrize(
    ("shape", "index", "title"),
    [
        ((), (), "[] wrong"),
        ((1, 100, 1), (0, 99, 0), "[0, 99, 0] wrong"),
        ((100_001,), (100_000,), "[100000] wrong"),
        ((100_001,), (70_001,), "[69984:70016] 1 of 32 wrong worst [70001]"),
        ((1000, 1000), (999, 517), "[992:1000, 512:528] 1 of 128 wrong worst [999, 517]"),
    ],
)
def test_a_cell_names_its_elements(show, shape, index, title):
    output = np.zeros(shape, np.int8)
    output[index] = 5
    page = show(run_of(judged("A.b", output, np.zeros_like(output))))
    cursor(page)
    assert tip(page) == f"{title} output 5 golden 0 error 5"


def test_the_theme_follows_the_system_until_it_is_switched_and_is_then_kept(show):
    page = show(run_of(judged("A.b", np.array([1, 0]), np.array([0, 0]))), color_scheme="dark")
    origin = cursor(page)

    def brightness():
        background = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        return int(background), colour(page, origin, 0, 1)[0]

    assert max(brightness()) < 60
    page.click("#theme")
    assert min(brightness()) > 200
    page.reload()
    assert min(brightness()) > 200


def test_ten_thousand_cases_cost_the_page_only_the_rows_in_reach(show, monkeypatch):
    monkeypatch.setattr(report_format, "MOST_MAP_BYTES", 1 << 20)
    wrong = judged("", np.ones((32, 32)), np.zeros((32, 32)))
    cases = [replace(wrong, id=f"S.case{n}") if n % 10 == 9 else passed(f"S.case{n}") for n in range(10_000)]
    page = show(run_of(*cases), "#S.case19")
    assert (page.locator("main h2").inner_text(), page.locator(".plot canvas").count()) == ("S.case19", 1)
    assert page.locator("#app *").count() < 2000
    page.locator("#more").scroll_into_view_if_needed()
    page.locator(".row").nth(300).wait_for()
    page.fill("#search", "case9999")
    assert "no room for more heat maps" in page.locator("main").inner_text()
    assert page.locator(".histogram").is_visible()


def test_text_stays_text(show):
    page, text = show(everywhere(MARKUP + CONTROLS)), MARKUP + CONTROLS_SHOWN
    assert page.locator("main h2").text_content() == f"fail{text}"
    for selector in (".kind", ".finding pre", ".command code", ".output h3", "h4", ".output pre", ".note"):
        assert page.locator(selector).first.text_content() == text
    page.select_option("#kind", index=1)
    assert len(names(page)) == 4
    assert (page.locator("img").count(), page.locator("script").count(), page.evaluate("window.ran")) == (0, 2, None)


def test_the_policy_would_stop_a_script_that_got_in(browser, tmp_path):
    path = tmp_path / "report.html"
    path.write_bytes(html_report(run_of()).replace(b"</header>", b"<script>window.ran=1</script></header>"))
    page = browser.new_page(offline=True)
    page.goto(path.as_uri())
    assert (page.evaluate("window.ran"), page.locator("#count").inner_text()) == (None, "0 cases")


def test_failures_can_be_read_without_scripts(show):
    page = show(run_of(passed("A.good"), failed("A.bad", message="row <3> is wrong")), java_script_enabled=False)
    assert "A.bad\nmismatch: row <3> is wrong" in page.locator("body").inner_text()


def test_changes_can_be_read_without_scripts_and_what_is_left_out_is_counted(show, monkeypatch):
    monkeypatch.setattr(html, "_MOST_WITHOUT_SCRIPT", 6)
    page = show(one_of_each_change(), java_script_enabled=False)
    sections = [" ".join(text.split()) for text in page.locator("#plain section").all_inner_texts()]
    assert sections[0].startswith("failed newly failing S.broke mismatch: ")
    assert sections[4] == "passed drifted S.moved used 0.2% of its tolerance before, 40% now"
    assert "1 added, 1 identical" in (text := page.locator("#plain").inner_text()) and "And 1 more" in text


def test_the_address_leads_to_the_open_case_or_says_that_there_is_none(show):
    page = show(run_of(failed("S.a", "race"), failed("S.add[f16] ü"), passed("S.c")), "#S.add[f16] ü")

    def open_and_named():
        return page.locator("main h2").all_inner_texts(), unquote(address(page).partition("#")[2])

    assert open_and_named() == (["S.add[f16] ü"], "S.add[f16] ü")
    page.select_option("#kind", "race")
    assert open_and_named() == (["S.a"], "S.a")
    page.fill("#search", "s.c")
    assert open_and_named() == ([], "")
    page.select_option("#kind", "")
    assert open_and_named() == (["S.c"], "S.c")
    page.press("#search", "Escape")
    assert (page.input_value("#search"), page.locator("#search:focus").count()) == ("s.c", 0)
    page.fill("#search", "")
    page.locator(".chips").get_by_role("button", name="passed").click()
    assert open_and_named() == (["S.c"], "S.c")
    page.goto(address(page).replace("#S.c", "#S.gone%"))
    for _ in ("followed in the open page", "loaded anew"):
        page.get_by_text("This report has no case S.gone%.").wait_for()
        assert open_and_named() == ([], "S.gone%")
        page.reload()


@pytest.fixture(scope="module")
def heads():
    """A case with one wrong element in a late slice, and a patch in the last."""
    golden = np.ones((2, 4, 32, 128), np.float32)
    output = golden.copy()
    output[1, 1, 21, 77], output[1, 3, :2, :4] = 5, 2
    case = judged("Attention." + "causal_" * 20, output, golden, axes=("batch", "head", "query", "dim"))
    return replace(case, notes=("a remark",), printed="from thread 7", rerun="goldenkit run it --backend sim")


def test_search_finds_each_line_that_a_case_shows(show, heads):
    page = show(run_of(heads, passed("S.near", 0.4), failed("S.other", "race", "unlike it")))
    parts = page.locator("main :is(.badge, .heading .soft, dd, pre, code, h3, .counts, .heatmap figcaption .soft)")
    lines = [*parts.all_text_contents(), *page.locator(".slices span:not(.soft)").all_inner_texts()]
    search = """(box, lines) => lines.filter((line) => {
        box.value = line.replaceAll("\\n", " ");
        box.oninput();
        return !document.querySelector(".row .name")?.textContent.startsWith("Attention");
    })"""
    assert len(lines) > 10
    assert page.locator("#search").evaluate(search, [*lines, "used 40%"]) == ["used 40%"]
    assert names(page) == ["S.near"]


def test_wrong_slices_come_first_by_name_and_their_thumbnails_show_it(show, heads):
    page = show(run_of(heads))
    assert [" ".join(text.split()) for text in page.locator(".slices button").all_inner_texts()] == [
        "all slices 9 wrong",
        "batch 1, head 3 8 wrong",
        "batch 1, head 1 1 wrong",
        "batch 0, head 0 0 wrong",
    ]
    warm_pixels = """(canvases) => canvases.map((canvas) => {
        const { width, height } = canvas.getBoundingClientRect(), shown = new OffscreenCanvas(width, height);
        const context = Object.assign(shown.getContext("2d"), { imageSmoothingEnabled: false });
        context.drawImage(canvas, 0, 0, width, height);
        const { data } = context.getImageData(0, 0, width, height);
        return data.filter((red, at) => at % 4 === 0 && red > 2 * data[at + 2]).length;
    })"""
    assert [count >= 9 for count in page.locator(".slices canvas").evaluate_all(warm_pixels)] == [*[True] * 3, False]
    page.get_by_role("button", name="batch 1, head 1").click()
    cursor(page)
    assert "at batch 1, head 1, query 21, dim 77 output 5.0" in tip(page)


def test_values_outlast_the_scroll_that_brought_their_map_into_view_but_not_the_next(show, heads):
    page = show(run_of(heads), viewport={"width": 1280, "height": 300})
    # A browser tells of a scroll only with its next frame.
    next_frame = "() => new Promise((done) => requestAnimationFrame(done))"
    page.locator(".plot canvas").evaluate("""(canvas) => {
        canvas.scrollIntoView();
        canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
    }""")
    page.evaluate(next_frame)
    assert page.locator("#tip").is_visible()
    page.locator("main h2").evaluate("(heading) => heading.scrollIntoView()")
    page.evaluate(next_frame)
    assert page.locator("#tip").is_hidden()


def test_on_a_phone_tapped_values_stay_and_nothing_is_cut_or_wrapped(show, heads):
    page = show(run_of(heads), viewport={"width": 360, "height": 1800}, has_touch=True, is_mobile=True)
    page.locator(".plot canvas").tap(position={"x": 25, "y": 20})
    assert "output 2.0 golden 1.0" in tip(page) and page.locator("#tip").is_visible()
    page.locator(".bin.zero").tap()
    assert "No difference" in tip(page) and page.locator("#tip").is_visible()
    page.get_by_text("As text").tap()
    assert page.locator("#tip").is_hidden()
    lines = "(pre) => [Math.round((pre.scrollHeight - 20) / 18), pre.textContent.split('\\n').length]"
    shown, written = page.locator(".finding pre").first.evaluate(lines)
    assert shown == written
    for selector in ("html", ".row .name", "main h2"):
        assert page.locator(selector).first.evaluate("(element) => element.scrollWidth <= element.clientWidth")


@pytest.mark.parametrize("rule", [(), ("--rule", "bits")])
def test_a_drifted_case_shows_the_drift(show, tmp_path, monkeypatch, rule):
    golden = np.ones(8, np.float32)
    before = np.nextafter(golden, 2)
    now = np.where(np.arange(8) == 5, np.nextafter(before, 2), before)
    monkeypatch.chdir(tmp_path)
    for tree, output in (("base", before), ("new", now)):
        write_tree(tree, {"S.a": {"golden.bin": golden, "output.bin": output}})
    command("diff", "base", "new", "--dtype", "float32", *rule, "--json", "diff.json", "--html", "diff.html")
    command("report", "diff.json", "--html", "again.html")
    page = show((tmp_path / "again.html").read_bytes())
    assert page.locator(".counts").all_inner_texts() == ["1 of 8 changed from the first tree"]
    assert "wrong" not in page.locator("section.output").inner_text()
    origin = cursor(page)
    assert tip(page) == "[5] changed now 1.0000002 before 1.0000001 change 1.19e-07"
    assert hover(page, origin, 0, 1).startswith("[6] equal")


def test_the_source_shows_the_lines_that_no_case_reached(show):
    file = FileCoverage(MARKUP, f"if (a)\n  {MARKUP}\n// idle\nb();\n", {1: 64, 2: 0, 4: 64}, {1: {"4.1": (64, 0)}})
    page = show(replace(run_of(passed("A.b")), coverage=(file,)))
    page.get_by_role("button", name="Coverage: 2 of 3 lines, 1 of 2 branches").click()
    assert page.locator("#coverage .unreached td").all_text_contents() == ["2", "0", f"  {MARKUP}"]
    assert page.locator("#coverage .partly").is_visible()
    page.keyboard.press("Escape")
    assert not page.locator("#coverage").is_visible()


def open_case(page):
    return page.locator("main h2").inner_text()


def test_the_legend_starts_at_the_least_error_though_cells_show_their_worst(show, tmp_path, monkeypatch):
    golden = np.zeros((256, 256), np.float32)
    output = golden + np.tile(np.float32([5e-6, 1.5e-5]), 128)
    run = run_of(judged("A.b", output, golden))
    assert show(run).locator(".legend").inner_text() == "wrong, off by 5e-6 to 1.5e-5"
    earlier = json.loads(report_format.report_bytes(run).replace(b'"least_', b'"unknown_'))
    page = show(report_format.parse_report(json.dumps(earlier).encode(), "earlier.json"))
    assert page.locator(".legend").inner_text() == "wrong, off by up to 1.5e-5"


def test_each_counterexample_has_its_own_map_and_code_to_copy(show, project):
    kernel = """
        __global__ void twice(const float* in, float* out, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = n == 1 || fabsf(in[i]) > 1000 ? 7 : 2 * in[i];
        }
    """
    project.add_suite(kernel=kernel)("probe", "--all", "--backend", "sim", "--seconds", "0", "--html", "probe.html")
    page = show((project.root / "probe.html").read_bytes(), permissions=["clipboard-read", "clipboard-write"])
    assert page.locator(".kernels").inner_text() == "Launches twice"
    titles = page.locator("main :is(.kind, h3)").all_inner_texts()
    assert titles[:6] == [
        *("counterexample 1", "mismatch", "output of counterexample 1"),
        *("counterexample 2", "mismatch", "output of counterexample 2"),
    ]
    assert page.locator(".counts").first.inner_text() == "1 of 1 wrong"
    assert page.locator(".output:has(.plot canvas)").count() == page.locator(".output").count()
    page.get_by_role("button", name="Copy").first.click()
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "Double(n=1)" in copied and copied == page.locator(".command pre").first.inner_text() == copied.strip()


def test_the_open_case_outlasts_a_search_or_a_filter(show):
    page = show(one_of_each_change())
    page.fill("#search", "mended")
    page.fill("#search", "mended nowhere")
    page.fill("#search", "")
    assert open_case(page) == "S.mended"
    page.select_option("#kind", "race")
    page.select_option("#kind", "")
    assert (open_case(page), page.locator(".row[aria-current=true] .name").inner_text()) == ("S.old", "S.old")
    for _ in ("pressed", "released"):
        page.locator(".chips").get_by_role("button", name="passed").click()
    assert open_case(page) == "S.regenerated"


def test_back_returns_to_the_case_before(show):
    page = show(one_of_each_change())
    page.locator(".row", has_text="S.broke").click()
    page.locator(".row", has_text="S.moved").click()
    page.keyboard.press("j")
    page.locator("#search").press_sequentially("s.same")
    for earlier in ("S.mended", "S.moved", "S.broke"):
        page.evaluate("history.back()")
        page.locator("main h2", has_text=earlier).wait_for()
    page.evaluate("history.forward()")
    page.locator("main h2", has_text="S.moved").wait_for()
    assert address(page).endswith("#S.moved")


def test_the_keys_work_while_the_kind_filter_has_focus(show):
    page = show(run_of(failed("S.a"), failed("S.b"), failed("S.c", "kind")))
    for key, opened in (("j", "S.b"), ("k", "S.a")):
        page.press("#kind", key)
        assert (open_case(page), page.input_value("#kind")) == (opened, "")
    page.press("#kind", "ArrowDown")
    assert page.input_value("#kind") == "mismatch"
    page.press("#kind", "/")
    assert page.locator("#search:focus").input_value() == ""


def test_search_finds_a_row_by_its_text_as_shown(show):
    both = failed("S.both", "race")
    page = show(run_of(failed("S.one"), replace(both, findings=both.findings + failed("").findings)))
    page.fill("#search", shown := page.locator(".row .soft").last.inner_text())
    assert (shown, names(page)) == ("race, mismatch", ["S.both"])


def visible_height(page, selector):
    measure = """(part) => {
        const { top, bottom } = part.getBoundingClientRect();
        return Math.min(bottom, innerHeight) - Math.max(top, 0);
    }"""
    return page.locator(selector).first.evaluate(measure)


def test_a_phone_on_its_side_has_room_for_the_list_and_the_case(show):
    page = show(one_of_each_change(), viewport={"width": 667, "height": 375}, has_touch=True, is_mobile=True)
    assert visible_height(page, "#list") > 2.5 * visible_height(page, ".row")
    assert visible_height(page, "main") > 200
    assert page.locator("html").evaluate("(element) => element.scrollWidth <= element.clientWidth")


def test_on_an_upright_phone_a_link_or_a_tap_shows_its_case(show):
    page = show(
        one_of_each_change(), "#S.moved", viewport={"width": 375, "height": 667}, has_touch=True, is_mobile=True
    )
    assert open_case(page) == "S.moved" and visible_height(page, "main") > 660
    page.locator(".row", has_text="S.old").tap()
    assert open_case(page) == "S.old" and visible_height(page, "main") > 660


def test_a_rerun_line_breaks_only_between_options(show):
    rerun = "goldenkit run Attention.causal --backend sim --strict-races --golden my-golden-files --repeat 3"
    page = show(run_of(replace(failed("A.b"), rerun=rerun)))
    lines_of = """(code, part) => {
        const texts = document.createTreeWalker(code, NodeFilter.SHOW_TEXT), letters = [];
        for (let node; (node = texts.nextNode()); ) for (let at = 0; at < node.length; at++) letters.push([node, at]);
        const start = code.textContent.indexOf(part);
        return new Set(letters.slice(start, start + part.length).map(([node, at]) => {
            const range = new Range();
            range.setStart(node, at);
            range.setEnd(node, at + 1);
            return Math.round(range.getBoundingClientRect().top);
        })).size;
    }"""
    for width in range(300, 460, 20):
        page.set_viewport_size({"width": width, "height": 800})
        parts = ("--backend sim", "--strict-races", "--golden my-golden-files", rerun)
        assert [page.locator(".command code").evaluate(lines_of, part) > 1 for part in parts] == [*[False] * 3, True]
    assert page.locator(".command code").inner_text() == rerun


def test_a_review_shows_both_rules_and_where_the_golden_moved(show, project):
    project.add_suite()("gen", "--all", "--golden", "old")
    project.edit("cases/demo/suite.py", "2 * src0", "gk.Expect(2 * src0 + (np.arange(100) == 70), atol=0.5)")
    project.edit("cases/demo/suite.py", "== 70)", "== 70).astype('f4')")
    project("gen", "--all")
    project("diff", "old", "golden", "--html", "review.html")
    page = show((project.root / "review.html").read_bytes())
    assert page.locator("h1 span").first.inner_text() == "1 golden moved beyond its old rule and 1 rule got looser"
    assert page.locator(".output dd").all_inner_texts() == ["fitted", "fitted with atol=0.5"]
    assert page.locator(".counts").inner_text() == "1 of 100 moved, 1 beyond the old rule"
    cursor(page)
    assert tip(page).startswith("[70] beyond the rule new ")


def test_a_page_from_sim_shows_a_race_and_its_source(show, project):
    kernel = """
        __global__ void twice(const float* in, float* out, int n) {
            __shared__ float tile[64];
            tile[63 - threadIdx.x] = in[63 - threadIdx.x];
            out[threadIdx.x] = 2 * tile[threadIdx.x];
        }
    """
    project.add_kernel(kernel).run("--all", "--html", "sim.html")
    page = show((project.root / "sim.html").read_bytes())
    page.select_option("#kind", "race")
    page.fill("#search", "kernel.cu:5")
    assert names(page) == ["Demo.a"] and page.locator(".plot canvas").is_visible()


def test_a_page_from_exec_with_five_thousand_tests(show, project):
    project.write(
        "test_many.py",
        """
        import pytest

        @pytest.mark.parametrize("n", range(5000), ids="size #{}%".format)
        def test_size(n):
            assert n != 4321, "<b>too</b> large"
        """,
    )
    project("exec", "--html", "exec.html", sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
    page = show((project.root / "exec.html").read_bytes())
    assert page.locator("h1 span").all_inner_texts() == ["1 failed", "4999 passed"]
    assert open_case(page) == "test_many.py::test_size[size #4321%]"
    assert "<b>too</b> large" in page.locator(".finding p").inner_text() and page.locator("#app *").count() < 2000
    page.fill("#search", "#4998%")
    page.reload()
    assert open_case(page) == "test_many.py::test_size[size #4998%]"
    assert visible_height(page, ".row[aria-current=true]") > 20
