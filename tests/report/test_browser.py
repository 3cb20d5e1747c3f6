"""The pages in a real browser. No test may see a console error or a request to elsewhere."""

import functools
import shutil
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from crucible_timer.model.result import Sampling
from crucible_timer.present.numbers import format_value
from crucible_timer.report import analyse, write_report
from crucible_timer.report.pages import benchmark_url
from crucible_timer.report.setup import ReportSetup
from tests.report.histories import ADD, CARD, Stored, facts

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=20_000)

HOSTILE = "</script><img src=x onerror=alert(1)><a href='x'>名前</a> | %{x}"
SLOWED = f"{ADD}(1048576, 'triton')"
CPU, BROKEN = "cpu.time_loop", "odd.time_odd"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Commit 3 slows one case, 6 brings another torch, 8 another card, and 9 breaks a case."""
    subjects = [f"Change {number}" for number in range(10)]
    subjects[3] = HOSTILE
    stored = Stored(tmp_path_factory.mktemp("a projèct"), subjects)
    axes = [["1024", "1048576"], ["'triton'", "'torch'"]]
    stored.declare(ADD, axes, ["size", "provider"], baseline={"provider": "'torch'"})
    stored.declare(BROKEN, [[HOSTILE]], [HOSTILE])
    stored.declare(CPU, clock="auto")
    for number in range(10):
        card, torch = "one" if number < 8 else "two", "2.10" if number < 6 else "2.11"
        context = replace(CARD, card=card, versions={"torch": torch})

        def facts_of(params, context=context, number=number):
            if len(params) == 2:
                return facts(context, bytes_moved=12 * int(params[0]))
            if params:
                return facts(context, why=f"{HOSTILE}\ntraceback" if number == 9 else None)
            return facts(context, Sampling("host", cpu_timing=True))

        add = [3e-6, 3e-6, 10e-6 if number < 3 else 15e-6, 12e-6]
        levels = {ADD: add, CPU: 1e-3, BROKEN: None if number == 9 else 1e-3}
        stored.measure(number, levels, facts_of)
    stored.stock(9, "mem.peakmem_a", 3 * 2**20, unit="bytes", file="box/stock.json")
    project = ReportSetup(stored.results, name=HOSTILE, commit_url="https://example.invalid/c/")
    write_report(analyse(project), stored.folder / "some" / "prefix")
    return stored


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def site(request, stored):
    if getattr(request, "param", "file") == "file":
        yield (stored.folder / "some" / "prefix").as_uri() + "/"
        return
    handler = functools.partial(SimpleHTTPRequestHandler, directory=stored.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/some/prefix/"
        server.shutdown()


@pytest.fixture
def page(browser, site):
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: sent.url.startswith(site) or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


def traces(page, chart):
    page.wait_for_selector(f"{chart} .main-svg")
    return page.eval_on_selector(chart, "node => node.data")


@pytest.mark.parametrize("site", ["file", "http"], indirect=True)
def test_a_regression_leads_to_its_chart_its_samples_and_its_commit(page, site, stored):
    page.goto(site + "index.html")
    expect(page.locator("h1")).to_have_text("1 open regression, 1 failing case")
    finding = page.locator("#regressions .finding")
    expect(finding).to_contain_text(HOSTILE)
    expect(finding).to_contain_text("the kernel moved and its baseline did not")
    expect(finding.locator(".source")).to_have_attribute(
        "href", f"https://example.invalid/c/{stored.hash(3)}"
    )
    finding.get_by_role("link", name=SLOWED).click()

    expect(page.locator("#rounds-note")).to_contain_text("40 samples")
    assert [len(trace["y"]) for trace in traces(page, "#rounds")[1:]] == [40, 8]
    marks = {trace["name"]: trace["x"] for trace in traces(page, "#history") if "name" in trace}
    assert marks == {"regression": [3]}
    for text in ("torch 2.10 → 2.11", "another card"):
        expect(page.locator("#history")).to_contain_text(text)

    page.locator("#point-facts .hash").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".setup")).to_contain_text("Test GPU")
    expect(page.locator(".pairs .word")).to_have_text(["slower"] + ["same"] * 5)
    expect(page.locator(".pairs tbody a").first).to_have_text(SLOWED)


def test_search_and_filters_work_by_keyboard_and_stay_in_the_url(page, site):
    page.goto(site + "index.html")
    rows = page.locator(".standing:visible")
    page.keyboard.press("/")
    page.keyboard.type("ADD triton")
    expect(rows).to_have_count(2)
    page.get_by_label("Show").select_option("open")
    page.reload()
    expect(rows).to_have_count(1)
    expect(page.locator("#search")).to_have_value("ADD triton")
    page.fill("#search", "nothing like it")
    expect(page.get_by_role("status")).to_have_text("No cases match.")


def test_the_charts_of_size_and_baseline_hold_the_right_numbers(page, site):
    page.goto(site + benchmark_url(ADD))
    page.select_option("#case", SLOWED)
    band, triton, _, torch = traces(page, "#scaling .chart")
    assert (triton["name"], triton["x"]) == ("triton", [1024, 2**20])
    assert triton["y"][1] == pytest.approx(12 * 2**20 / 15e-6 / 1e9, rel=0.01)
    assert torch["y"][1] == pytest.approx(12 * 2**20 / 12e-6 / 1e9, rel=0.01)
    assert band["y"][1] < triton["y"][1] < band["y"][2]
    expect(page.locator("#scaling")).to_contain_text("limit: 4,800 GB/s")
    assert traces(page, "#speedup")[1]["y"] == pytest.approx([1.2] * 3 + [0.8] * 7, rel=0.01)
    expect(page.locator("#cases .versus", has_text="overhead")).to_have_count(1)


def test_zoom_hover_and_click_and_the_zoom_outlives_a_step(page, site, stored):
    page.goto(site + benchmark_url(CPU))
    expect(page.locator("#history-labels")).to_have_text("CPU timing")
    dot = page.locator("#history .point").nth(3).bounding_box()
    x, y = dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2
    page.mouse.move(x, y)
    expect(page.locator("#history .hovertext")).to_contain_text(HOSTILE)
    expect(page.locator("#history .hovertext")).to_contain_text("CPU timing")
    page.mouse.click(x, y)
    expect(page.locator("#point-facts .hash")).to_have_text(stored.hash(3)[:8])

    page.mouse.move(x - 150, y)
    page.mouse.down()
    page.mouse.move(x + 150, y, steps=4)
    page.mouse.up()
    page.wait_for_function("byId('history').layout.xaxis.range[1] < 6")
    page.get_by_role("button", name="Newer").press("Enter")
    expect(page.locator("#point-facts .hash")).to_have_text(stored.hash(4)[:8])
    assert page.evaluate("byId('history').layout.xaxis.range[1]") < 6
    assert stored.hash(4) in page.url


def test_every_kind_of_page_fits_a_dark_phone_and_keeps_text_as_text(page, site, stored):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    benchmarks = map(benchmark_url, (BROKEN, "mem.peakmem_a"))
    for url in ("index.html", "commits.html", f"commit/{stored.hash(9)}.html", *benchmarks):
        page.goto(site + url)
        expect(page.locator(".brand")).to_have_text(HOSTILE)
        assert page.locator("img[src=x], a[href=x]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 24)"


def test_the_script_writes_numbers_as_python_does(page, site, stored):
    page.goto(site + f"commit/{stored.hash(0)}.html")
    values = [0.0, 3.2e-9, 999.97e-6, 0.0123456, 1.0, 1234.6, 3 * 2**20, -2.5]
    pairs = [(value, unit) for unit in ("seconds", "GB/s", "unit", "bytes") for value in values]
    pairs = [(value, unit) for value, unit in pairs if unit == "seconds" or not 0 < value < 1e-4]
    written = page.evaluate(
        "pairs => pairs.map(pair => formatValue(...pair))", list(map(list, pairs))
    )
    assert written == [format_value(*pair) for pair in pairs]
