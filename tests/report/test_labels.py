"""A long name is shown by its label, on the pages and in asv's tables."""

from asv import results
from asv.commands import show

from crucible_timer.asv_plugin.results import remarks

NAME = "benchmark.scripts.benchmark_norm.run_speed_benchmark"
PARAMS, KEYS = [["metric_name='speed'"], ["x=1024", "x=4096"]], ["metric_name", "x"]


def test_the_pages_show_the_label_and_link_by_the_name(stored):
    stored.declare(NAME, PARAMS, KEYS)
    for number, level in enumerate([1e-3, 1e-3, 2e-3, 2e-3]):
        stored.measure(number, {NAME: [1e-3, level]})
    page = (stored.publish() / "index.html").read_text()
    assert ">norm x=4096</a>" in page and f"?case={NAME}" in page
    assert f">{NAME}(" not in page


def test_asv_s_table_has_one_column_of_labels(monkeypatch):
    for module, name in ((results, "_format_benchmark_result"), (show, "format_benchmark_result")):
        monkeypatch.setattr(module, name, getattr(module, name))  # so that it is put back
    remarks.install()
    entry = {"name": NAME, "params": PARAMS, "param_names": KEYS, "unit": "seconds", "source": "b"}
    table = "\n".join(results._format_benchmark_result([(1e-3, None), (2e-3, None)], entry))
    assert "norm x=4096" in table and "metric_name" not in table
