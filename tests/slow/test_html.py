"""The HTML report, in headless Chromium."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from reported import CONTROLS, CONTROLS_SHOWN, MARKUP, everywhere, failed, judged, one_of_each_change, passed, run_of

from goldenkit.core.coverage import FileCoverage
from goldenkit.formats import report as report_format
from goldenkit.report.html import html_report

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
        path.write_bytes(html_report(run))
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
    assert page.url.endswith("#S.old")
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


def test_the_theme_follows_the_system_until_it_is_switched(show):
    page = show(run_of(judged("A.b", np.array([1, 0]), np.array([0, 0]))), color_scheme="dark")
    origin = cursor(page)

    def brightness():
        background = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        return int(background), colour(page, origin, 0, 1)[0]

    assert max(brightness()) < 60
    page.click("#theme")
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


def test_the_source_shows_the_lines_that_no_case_reached(show):
    file = FileCoverage(MARKUP, f"if (a)\n  {MARKUP}\n// idle\nb();\n", {1: 64, 2: 0, 4: 64}, {1: {"4.1": (64, 0)}})
    page = show(replace(run_of(passed("A.b")), coverage=(file,)))
    page.get_by_role("button", name="Coverage: 2 of 3 lines, 1 of 2 branches").click()
    assert page.locator("#coverage .unreached td").all_text_contents() == ["2", "0", f"  {MARKUP}"]
    assert page.locator("#coverage .partly").is_visible()
    page.keyboard.press("Escape")
    assert not page.locator("#coverage").is_visible()
