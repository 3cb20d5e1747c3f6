"""The pages in a real browser. No test may see a console error or a request to elsewhere."""

import csv
import functools
import gzip
import json
import re
import shutil
import threading
from collections import Counter
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest
from playwright.sync_api import expect, sync_playwright

from crucible_timer.config import Accepted, parse_settings
from crucible_timer.model.result import Cost, Sampling
from crucible_timer.phrases import format_value
from crucible_timer.report import analyse, write_report
from crucible_timer.report.pages.shared import benchmark_url
from crucible_timer.report.setup import ReportSetup
from crucible_timer.store.details import details_path
from crucible_timer.timing.probes import peak_memory
from measurements.history import unpack
from tests.present.records import launch, profile
from tests.report.histories import ADD, CARD, ENV, Stored, facts, on

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=20_000)

HOSTILE = "</script><img src=x onerror=alert(1)><a href='x'>名前</a> | %{x}"
SLOWED = f"{ADD}(1048576, 'triton')"
CPU, BROKEN, RATE = "cpu.time_loop", "odd.time_odd", "a.track_rate"
WIDE, OTHER = "w.time_wide", "w.time_other"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
ON_A_PHONE = pytest.mark.parametrize("device", ["phone"])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Commit 3 slows one case, 6 brings another torch, 8 another GPU, and 9 breaks a case."""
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
        seen = profile(launch(10) if number < 3 else launch(15, local_bytes=6192))
        costs = [Cost(peak_memory.KIND, (2**20,))]
        path = details_path(stored.measure(number, levels, facts_of, profile=seen, costs=costs))
        text = gzip.decompress(path.read_bytes())  # a gzip file may have several members
        path.write_bytes(gzip.compress(text[:99]) + gzip.compress(text[99:]))
    for number in range(4, 10):  # a second machine, on which the baseline steps at commit 7
        add = [3e-6, 400e-6 if number < 7 else 200e-6, 30e-6, 24e-6]
        stored.measure(number, {ADD: add}, on(gpu="Other GPU"), machine="alpha", started_at=2)
    for number in (8, 9):
        stored.stock(number, RATE, 50.0, unit="Hz", file=f"box/rate-{number}.json")
    stored.stock(9, "mem.peakmem_a", 3 * 2**20, unit="bytes", file="box/stock.json")
    project = ReportSetup(stored.results, name=HOSTILE, commit_url="https://example.invalid/c/")
    with mock.patch("crucible_timer.report.pages.benchmark_page.COMMITS_IN_A_PART", 4):
        write_report(analyse(project), stored.folder / "some" / "prefix")
    return stored


@pytest.fixture(scope="module")
def apart(stored):
    """A second report, of two machines that measured different commits.

    Commit 5 slows 30 cases, 9 one more, and 10 takes more memory. "fine" stops before "coarse".
    """
    subjects = [f"Change {number}" for number in range(12)]
    subjects[5] = "Unmeasured"
    apart = Stored(stored.folder / "apart", subjects)
    apart.declare(WIDE, [[str(n) for n in range(30)]], ["n"])
    apart.declare(OTHER, [["1", "2"]], ["n"])
    for machine, numbers in (("fine", (0, 1, 2, 3, 6, 7, 9, 10)), ("coarse", (0, 4, 8, 11))):
        context, started_at = on(gpu=f"{machine} GPU"), 1 + (machine == "coarse")
        for number in numbers:
            wide = [1e-4 * (n if number >= 5 else 1) for n in (9, 3.5, *[2] * 28)]
            levels = {WIDE: wide, OTHER: [4e-4 if number >= 9 else 1e-4, 1e-4]}
            if machine == "fine" and number < 7:
                levels["w.time_gone"] = 1 if number < 2 else 2
            costs = [Cost(peak_memory.KIND, (2**20 * (3 if number >= 10 else 1),))]
            where = {"machine": machine, "started_at": started_at}
            apart.measure(number, levels, context, noise=0.0005, costs=costs, **where)
    del apart.catalog["w.time_gone"]
    apart.declare(OTHER, [["1", "2"]], ["n"])
    accepted = (Accepted(apart.hash(10), "More precision", "peak_memory"),)
    write_report(apart.analyse(accepted=accepted), stored.folder / "some" / "prefix" / "apart")
    return apart


@pytest.fixture(scope="module")
def liger(stored):
    """A third report, of Liger-Kernel on an H200, from `measurements.history`."""
    results = stored.folder / "liger"
    unpack(Path(__file__).parents[1] / "fixtures/real/liger-h200.tar.xz", results)
    write_report(analyse(ReportSetup(results)), stored.folder / "some" / "prefix" / "liger")


@pytest.fixture(scope="module")
def tabs(stored, apart, liger):
    """A desktop that opens the files, and a phone that asks a server for them under a prefix.

    The tests share these, since a new tab takes far longer to compile Plotly than to run a test.
    """
    handler = functools.partial(SimpleHTTPRequestHandler, directory=stored.folder)
    with sync_playwright() as playwright, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield {
            "desktop": (browser.new_page(), stored.folder.as_uri()),
            "phone": (browser.new_page(**PHONE), f"http://127.0.0.1:{server.server_port}"),
        }
        server.shutdown()


@pytest.fixture
def device():
    return "desktop"


@pytest.fixture
def site(tabs, device):
    return f"{tabs[device][1]}/some/prefix/"


@pytest.fixture
def page(tabs, device, site):
    page, faults = tabs[device][0], []
    listeners = {
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "request": lambda sent: sent.url.startswith(site) or faults.append(sent.url),
    }
    page.emulate_media(color_scheme="light")
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []


def traces(page, chart):
    page.wait_for_selector(f"{chart} >> .main-svg")
    return page.eval_on_selector(chart, "node => node.data")


@ON_A_PHONE
def test_a_regression_leads_to_its_chart_its_samples_and_its_commit(page, site, stored):
    page.goto(site + "index.html")
    expect(page.locator("h1")).to_have_text("1 open regression, 1 failing case")
    finding = page.locator("#regressions .finding")
    expect(finding.locator(".title")).to_be_in_viewport(ratio=1)
    expect(finding).to_contain_text(HOSTILE)
    expect(finding).to_contain_text("the kernel moved and its baseline did not")
    expect(finding.locator(".source").first).to_have_attribute(
        "href", f"https://example.invalid/c/{stored.hash(3)}"
    )
    expect(finding.locator(".cause").first).to_contain_text("6,192 bytes")
    finding.get_by_role("link", name=SLOWED).click()

    expect(page.locator("#rounds-note")).to_contain_text("40 samples")
    dots = [len(trace["y"]) for trace in traces(page, "#rounds") if trace["mode"] == "markers"]
    assert dots == [40, 8, 40, 8]
    expect(page.locator("#rounds")).to_contain_text(f"before: {stored.hash(2)[:8]}")
    expect(page.locator("#point-facts .cause")).to_contain_text("6,192 bytes")
    expect(page.locator("#point-facts .kernels")).to_contain_text("_rms10.00 µs15.00 µs+50.0%")
    expect(page.locator("#point-facts")).to_contain_text("26% → 17% of the GPU’s rated peak")
    expect(page.locator("#records pre")).to_contain_text(["0 B", "6.047 KiB"])
    marks = {trace["name"]: trace["x"] for trace in traces(page, "#history") if "name" in trace}
    assert marks == {"regression": [3]}
    for text in ("torch 2.10 → 2.11", "another GPU"):
        expect(page.locator("#history")).to_contain_text(text)

    page.locator("#point-facts .hash").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("main section").first).to_contain_text("6,192 bytes")
    expect(page.locator(".setup").first).to_contain_text("Test GPU")
    words = page.locator(".pairs").first.locator(".word")
    expect(words).to_have_text(["slower"] + ["same"] * 5)
    expect(page.locator(".pairs tbody a").first).to_have_text(SLOWED)
    cells = page.locator(".pairs tbody tr").first.locator("td").all_inner_texts()[1:4]
    before, after, percent = (float(re.match(r"[+\d.]+", text)[0]) for text in cells)
    assert after / before == pytest.approx(1 + percent / 100, abs=0.002)


def test_a_real_history_leads_from_its_findings_to_their_kernels_and_sizes(page, site):
    page.goto(site + "liger/index.html")
    expect(page.locator("#benchmarks h3")).to_have_text(
        "fused_residual_rms_norm kernel_operation_mode, kernel_provider, x"
    )
    gain = page.locator(".finding", has_text="faster")
    expect(gain.locator(".cause").first).to_contain_text("spills less to local memory: 1,104 → 96")
    loss = page.locator("#regressions .finding")
    expect(loss).to_contain_text("8ded66d2")
    expect(loss).to_contain_text("confirmed when measured paired")
    expect(loss.locator(".cause").first).to_contain_text(
        "the machine code of _fused_add_rms_norm_backward_kernel changed"
    )
    loss.locator(".title a.case").click()

    expect(page.locator("h1")).to_have_text("fused_residual_rms_norm")
    expect(page.locator("#shared")).to_contain_text("M=2048, dtype=float32")
    chosen = page.locator("#pickers option:checked")
    expect(chosen).to_have_text(
        ["'backward'", "'liger_fused_add_rms_norm'", "1024", re.compile("H200"), "time"]
    )
    expect(page.locator("#point-facts .kernels tbody tr").first).to_contain_text("_backward_kernel")
    expect(page.locator("#records pre")).to_contain_text(["ops/fused_add_rms_norm.py"] * 2)
    expect(page.locator("#scaling h2")).to_contain_text(["GB/s against x", "Time against x"])
    names = [one["name"] for one in traces(page, "#scaling .chart >> nth=1") if "name" in one]
    line = "kernel_operation_mode='backward', kernel_provider='huggingface' at 8ded66d2"
    assert line in names


def test_a_real_history_shows_short_names_and_no_interval_from_one_round(page, site, stored):
    case = "fused_residual_rms_norm backward, liger_fused_add_rms_norm, x=1024"
    page.goto(site + "liger/index.html")
    command, entry = page.locator("#regressions .next code").all_text_contents()
    assert command.endswith(f" 8ded66d2 -b '{case}'")
    accepted = parse_settings({"accepted": [json.loads(entry)]}, "config")
    analysis = analyse(ReportSetup(stored.folder / "liger", settings=accepted))
    assert Counter(one.state for one in analysis.changes) == {"accepted": 8, "improved": 4}
    assert entry.count("kernel_name") == 1

    page.locator("#regressions .title a.case").click()
    expect(page.locator("#point-facts")).to_contain_text("99% interval: ")
    (band,) = (one["x"] for one in traces(page, "#history") if one.get("meta") == "band")
    assert {round(x) for x in band if x is not None} == {24, 25, 29}
    page.locator("#point-facts .hash").click()
    page.get_by_text("Newer →").click()
    expect(page.locator(".setup .label")).to_have_count(0)
    page.fill("#search", case)
    page.get_by_role("link", name=case, exact=True).click()
    expect(page.locator("#point-facts")).to_contain_text("too few rounds for an interval")

    with (stored.folder / "some/prefix/liger/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["rounds"] for row in rows if row["low"] or row["high"]} == {"8"}


def test_search_and_filters_work_by_keyboard_and_stay_in_the_url(page, site, stored):
    page.goto(site + "index.html")
    rows = page.locator(".standing:visible")
    page.keyboard.press("/")
    page.keyboard.type("ADD triton")
    expect(rows).to_have_count(4)
    page.get_by_label("Show").select_option("open")
    page.reload()
    expect(rows).to_have_count(1)
    expect(page.locator("#search")).to_have_value("ADD triton")
    expect(page.get_by_role("status")).to_have_text("1 finding and 1 case match.")
    page.get_by_label("Show").select_option("")
    page.fill("#search", "")
    page.get_by_label("Measured on").select_option(label="Other GPU (alpha)")
    expect(page.locator(".finding:visible .word")).to_have_text(["faster"])
    page.get_by_label("Measured on").select_option("")
    page.fill("#search", f"{stored.hash(3)[:7]} local memory")
    expect(page.locator(".finding:visible .word")).to_have_text(["slower"])
    page.fill("#search", "nothing like it")
    expect(page.get_by_role("status")).to_have_text("Nothing matches.")


@ON_A_PHONE
def test_a_next_step_is_copied_and_back_returns_to_the_same_place(page, site, stored):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(site + "index.html")
    page.locator("#regressions summary").press("Enter")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    command = f"crucible-timer check {stored.hash(2)[:8]} {stored.hash(3)[:8]} -b "
    assert page.evaluate("navigator.clipboard.readText()").startswith(command)
    link = page.locator("#failures .hash")
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    expect(page.locator("h1")).to_have_text("Change 9")
    page.go_back()
    expect(link).to_be_focused()
    expect(page.locator("#regressions .members")).to_be_visible()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_charts_of_size_and_baseline_hold_the_right_numbers(page, site, stored):
    page.goto(site + benchmark_url(ADD))
    page.get_by_label("size", exact=False).first.select_option("1048576")
    expect(page).to_have_url(re.compile("1048576"))
    band, triton, _, torch = traces(page, "#scaling .chart")
    assert (triton["name"], triton["x"]) == ("provider='triton'", [1024, 2**20])
    assert triton["y"][1] == pytest.approx(12 * 2**20 / 15e-6 / 1e9, rel=0.01)
    assert torch["y"][1] == pytest.approx(12 * 2**20 / 12e-6 / 1e9, rel=0.01)
    assert band["y"][1] < triton["y"][1] < band["y"][2]
    expect(page.locator("#scaling")).to_contain_text("rated peak: 4,800 GB/s")
    assert traces(page, "#speedup")[1]["y"] == pytest.approx([1.2] * 3 + [0.8] * 7, rel=0.01)
    assert [trace["x"] for trace in traces(page, "#speedup")[2:]] == [[3], []]
    expect(page.locator("#cases .versus", has_text="overhead")).to_have_count(2)

    page.get_by_label("Compared with").select_option(stored.hash(1))
    expect(page.locator("#scaling .legend")).to_contain_text(f"'triton' at {stored.hash(1)[:8]}")
    earlier = traces(page, "#scaling .chart")[3]
    assert earlier["y"][1] == pytest.approx(12 * 2**20 / 10e-6 / 1e9, rel=0.01)


@ON_A_PHONE
def test_overlays_are_named_by_what_differs_and_kept_in_the_url(page, site):
    page.goto(site + benchmark_url(ADD))
    legend = page.locator("#history + .legend button", has_text="provider")
    page.get_by_label("Overlay every value of provider").check()
    expect(legend).to_have_text(["provider='triton'", "provider='torch'"])
    page.get_by_role("button", name="Keep this case").click()
    page.locator("#pickers select").nth(2).select_option("Other GPU (alpha)")
    page.reload()
    expect(legend).to_have_count(3)
    expect(legend.filter(has_text="box")).to_have_text("provider='triton', Test GPU (box)")
    expect(page.locator("#history .ytick")).to_contain_text(["5 µs", "20 µs", "100 µs", "200 µs"])
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    page.get_by_role("button", name="Remove").click()
    expect(legend).to_have_count(2)
    page.locator("#pickers select").nth(2).select_option("Test GPU (box)")
    page.get_by_role("combobox", name="Cost").select_option("peak memory in torch's GPU allocator")
    expect(page.locator("#point-facts .reading")).to_have_text("1 MiB")


def test_a_url_opens_what_it_names_or_says_that_it_cannot(page, site, stored):
    chart = site + benchmark_url(ADD)
    # Written before the second machine came, and with a short hash.
    page.goto(f"{chart}?case={SLOWED}&at={stored.hash(5)[:7]}")
    expect(page.locator("#point-facts")).to_contain_text(stored.hash(5)[:8])
    expect(page.locator("#point-facts")).to_contain_text("Test GPU")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.goto(f"{chart}?case={ADD}(7, <img src=x>)")
    expect(page.get_by_role("alert")).to_contain_text(f"no case named {ADD}(7, <img src=x>)")
    expect(page.locator("#history")).to_be_hidden()
    page.locator("#pickers select").first.select_option("1024")
    expect(page.locator("#history .point").first).to_be_visible()
    page.goto(site + benchmark_url(RATE) + "?at=abcdef0&zoom=1..&y=x&with=none")
    expect(page.get_by_role("alert")).to_contain_text("abcdef0 is not the hash of one")
    expect(page.locator("#direction")).to_have_text("Higher is better.")
    expect(page.locator("#rounds-note")).to_have_text("No rounds are stored with this result.")


@ON_A_PHONE
def test_a_tap_is_one_click_and_a_reset_fits_the_case_in_view(page, site, stored):
    zoom = f"zoom={stored.hash(2)[:8]}..{stored.hash(5)[:8]}"
    page.goto(f"{site}{benchmark_url(ADD)}?{zoom}")
    dot = page.locator("#history .point").nth(4)
    dot.scroll_into_view_if_needed()
    box = dot.bounding_box()
    page.evaluate("byId('history').on('plotly_doubleclick', () => console.error('two clicks'))")
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator("#point-facts .hash")).to_have_text(stored.hash(4)[:8])
    assert page.evaluate("byId('history').layout.xaxis.range") == [1.5, 5.5]
    page.locator("#pickers select").first.select_option("1048576")
    page.locator("#history [data-title='Reset axes']").tap()
    page.wait_for_function("byId('history').layout.xaxis.range[1] > 9")
    low, high = page.evaluate("byId('history').layout.yaxis.range")
    assert 5 < low < 10 and 15 < high < 20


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
    page.reload()
    expect(page.locator("#point-facts .hash")).to_have_text(stored.hash(4)[:8])
    assert page.evaluate("byId('history').layout.xaxis.range[1]") < 6
    page.locator("#history .nsewdrag").dblclick(position={"x": 30, "y": 30}, force=True)
    page.wait_for_function("byId('history').layout.xaxis.range[1] > 9")


@ON_A_PHONE
def test_every_kind_of_page_fits_a_dark_phone_and_keeps_text_as_text(page, site, stored):
    page.emulate_media(color_scheme="dark")
    benchmarks = map(benchmark_url, (BROKEN, "mem.peakmem_a"))
    for url in ("index.html", "commits.html", f"commit/{stored.hash(9)}.html", *benchmarks):
        page.goto(site + url)
        expect(page.locator(".brand")).to_have_text(HOSTILE)
        if url == benchmark_url(BROKEN):  # the widest part of the page comes last
            expect(page.locator("#records pre")).to_be_visible()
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


def rows_of(page):
    """Each visible finding's size and title."""
    return [
        " ".join(row.locator(".size b, .title").all_inner_texts())
        for row in page.locator("#regressions .finding:visible").all()
    ]


def test_a_filtered_row_takes_the_number_rank_and_command_of_a_case_that_is_left(page, site):
    page.goto(site + "apart/index.html")
    whole = [f"9.0 times {WIDE}(0) and 29 more cases", f"4.0 times {OTHER}(1)"]
    assert rows_of(page) == whole
    page.fill("#search", "(1)")
    assert rows_of(page) == [whole[1], f"3.5 times {WIDE}(1)"]
    row = page.locator("#regressions .finding").last
    row.locator("summary").click()
    expect(row.locator(".next code")).to_contain_text([r"wide\(1\)$", f'"{WIDE}(1)"'])
    expect(row.locator(".summed")).to_contain_text(re.compile(r"→ (349|350)"))
    row.locator("summary").click()
    page.fill("#search", "")
    assert rows_of(page) == whole
    expect(page.locator("details[open]")).to_have_count(0)
    expect(page.locator("#regressions .next code").first).to_contain_text(r"wide\(0\)$")


def test_search_finds_what_a_row_is_about(page, site, apart):
    page.goto(site + "apart/index.html")
    found = page.locator(".finding:visible")
    for words, sections in {
        "coarse (1)": ["regressions", "regressions", "accepted"],
        f"{apart.hash(5)[:7]} (2)": ["regressions"],  # no machine measured it
        "unmeasured (2)": ["regressions"],
        "2025-06-21 (2)": ["regressions"],
        "precision": ["accepted"],
        "2.12 time_gone": [],
        "2.11.0 time_gone": ["retired"],
    }.items():
        page.fill("#search", words)
        assert found.evaluate_all("all => all.map(row => row.closest('section').id)") == sections
    page.fill("#search", "")
    page.get_by_label("Show").select_option("removed")
    expect(found).to_contain_text(["time_gone"])


@ON_A_PHONE
def test_a_commit_page_is_short_has_a_search_and_shows_the_memory_that_moved(page, site, apart):
    page.goto(site + f"apart/commit/{apart.hash(6)}.html")
    rows = page.locator(".pairs tbody tr")
    expect(rows).to_have_count(20)
    assert page.evaluate("document.documentElement.scrollHeight") < 4500
    page.get_by_role("button", name="Show all").click()
    expect(rows).to_have_count(33)
    page.fill("#search", "wide(29)")
    expect(rows).to_have_count(1)
    page.goto(site + f"apart/commit/{apart.hash(10)}.html?q=memory")
    expect(rows.first).to_contain_text(re.compile("1 MiB.*3 MiB.*worse"))


def point_at(page, number):
    dot = page.locator("#history .point").nth(number)
    dot.scroll_into_view_if_needed()
    box = dot.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_double_click_on_a_point_only_zooms_out(page, site, stored):
    page.goto(f"{site}{benchmark_url(CPU)}?zoom={stored.hash(2)[:8]}..{stored.hash(5)[:8]}")
    page.mouse.move(*point_at(page, 3))
    expect(page.locator("#history .hovertext")).to_be_visible()
    page.evaluate("Date.prototype.getTime = () => 1")  # so that Plotly sees no pause in it
    page.mouse.dblclick(*point_at(page, 3))
    expect(page).not_to_have_url(re.compile("zoom="))
    page.evaluate("new Promise(done => setTimeout(done, 2 * DOUBLE_CLICK_MS))")
    expect(page.locator("#point-facts .hash")).to_have_text(stored.hash(9)[:8])


def test_lines_keep_their_colours_and_hidden_ones_are_in_the_link(page, site):
    page.goto(f"{site}{benchmark_url(ADD)}?case={SLOWED}&all=provider")

    def lines(key):
        named = [one for one in traces(page, "#history") if "provider" in one.get("name", "")]
        return {one["name"]: key(one) for one in named}

    colours = lines(lambda trace: trace["line"]["color"])
    page.mouse.move(*point_at(page, 13))  # past the focus's ten points and its step
    expect(page.locator("#history .hovertext")).to_contain_text("'torch'")
    page.mouse.click(*point_at(page, 13))
    expect(page.locator("#pickers select").nth(1)).to_have_value("'torch'")
    assert lines(lambda trace: trace["line"]["color"]) == colours
    page.locator("#history + .legend").get_by_role("button", name="'triton'").click()
    expect(page).to_have_url(re.compile("hide="))
    page.reload()
    assert list(lines(lambda trace: trace["visible"]).values()) == [False, True]


@ON_A_PHONE
def test_a_link_opens_the_latest_machine_and_a_long_legend_leaves_the_plot_room(page, site, apart):
    page.goto(f"{site}apart/{benchmark_url(WIDE)}?all=n")
    expect(page.locator("#point-facts .hash")).to_have_text(apart.hash(11)[:8])
    expect(page.locator("#history + .legend button", has_text="n=")).to_have_count(28)
    assert page.locator("#history .nsewdrag").bounding_box()["height"] > 250
    assert page.locator("#history + .legend").bounding_box()["height"] < 200


def test_another_machine_keeps_no_commit_or_zoom_that_it_lacks(page, site, apart):
    one, three = (apart.hash(number)[:8] for number in (1, 3))
    view = f"on=fine · {ENV}&at={three}&zoom={one}..{three}&base={one}"
    page.goto(f"{site}apart/{benchmark_url(WIDE)}?{view}")
    expect(page.locator("#point-facts .hash")).to_have_text(three)
    page.get_by_role("combobox", name="Measured on").select_option("coarse GPU (coarse)")
    expect(page).to_have_url(re.compile(r"on=coarse[^&]*$"))
    page.reload()
    assert page.locator("#point-facts .hash").inner_text() == apart.hash(11)[:8]
    expect(page.get_by_role("alert")).to_be_hidden()


def test_one_outlier_does_not_flatten_the_rounds(page, site):
    page.goto(site + benchmark_url(CPU))
    expect(page.locator("#rounds-note")).to_contain_text("8 rounds")
    side = "{point: {value: 1, rounds: [1, 1.01, 0.99, 1, 1, 1.02, 1, 50]}, samples: [], title: ''}"
    assert page.evaluate(f"drawRounds(byId('rounds'), [{side}], 'seconds')") == 1
    low, high = page.evaluate("byId('rounds').layout.yaxis.range")
    assert 0.9 < low < 0.99 and 1.02 < traces(page, "#rounds")[2]["y"][-1] < high < 1.1


@ON_A_PHONE
def test_a_finger_zooms_and_plus_keeps_the_selected_point_in_view(page, site, stored):
    page.goto(f"{site}{benchmark_url(ADD)}?case={SLOWED}")
    (left, y), (right, _) = point_at(page, 1), point_at(page, 4)
    session = page.context.new_cdp_session(page)
    path = [("touchStart", left - 5), ("touchMove", left + 30), ("touchMove", right + 5)]
    for kind, x in path:
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page).to_have_url(re.compile(f"zoom={stored.hash(1)[:12]}..{stored.hash(4)[:12]}"))

    page.goto(f"{site}{benchmark_url(ADD)}?case={SLOWED}")
    for _ in range(4):
        page.locator("#history [data-title='Zoom in']").tap()
    page.wait_for_function("byId('history').layout.xaxis.range[0] === 7.5")
    low, high = page.evaluate("byId('history').layout.yaxis.range")
    assert low < 15 < high
