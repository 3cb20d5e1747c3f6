"""`asv publish`: asv's own site, with the report beside it in `crucible/`."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv.commands import publish
from asv.console import log
from asv.machine import iter_machine_files
from asv.repo import get_repo
from asv.results import Results, iter_results_paths
from asv.util import UserError, load_json

from crucible_timer.asv_plugin.conf import config_of
from crucible_timer.errors import CrucibleError
from crucible_timer.model.amounts import LARGEST, SMALLEST

REPORT_FOLDER = "crucible"
NAVIGATION_ANCHOR = '<li id="nav-li-graphdisplay">'
_LINK = f'<li><a href="{REPORT_FOLDER}/index.html">crucible-timer report</a></li>'
_MOST_NAME_BYTES = 255 - len(".json")  # asv names a graph's file after its benchmark


def install() -> None:
    stock_run = publish.Publish.run
    if stock_run.__module__ == __name__:
        return

    def run(_: type, conf: Any, range_spec: Any = None, pull: bool = True) -> None:
        try:
            _publish(stock_run, conf, range_spec, pull)
        except (CrucibleError, OSError) as error:
            raise UserError(f"{error}\nNothing was published.") from error

    publish.Publish.run = classmethod(run)


def _publish(stock_run: Callable[..., None], conf: Any, range_spec: Any, pull: bool) -> None:
    # Every asv command loads the plugin, and only this one needs NumPy and Jinja for pages.
    from crucible_timer.report import ReportSetup, analyse, write_report
    from crucible_timer.report.pages.staging import staged

    repo = get_repo(conf)
    if pull:
        repo.pull()
    commits = repo.get_hashes_from_range(range_spec) if isinstance(range_spec, str) else range_spec
    analysis = analyse(ReportSetup.from_config(config_of(conf)), commits)
    for problem in (*analysis.history.problems, *analysis.unmatched):
        log.warning(problem)

    with staged(Path(conf.html_dir), merging=[REPORT_FOLDER]) as draft:
        draft_conf = copy.copy(conf)
        draft_conf.html_dir = str(draft)
        readable = {run.path.absolute() for run in analysis.history.points.runs}
        if not _write_asv_pages(stock_run, draft_conf, readable):
            log.warning(
                "asv's own pages are empty, as asv can load none of these results (see above). "
                "The crucible-timer report shows them."
            )
        _link_report(draft / "index.html")
        write_report(analysis, draft / REPORT_FOLDER)
    log.info(f"crucible-timer: {analysis.headline}")
    log.info(f"Report: {Path(conf.html_dir, REPORT_FOLDER, 'index.html').absolute()}")


def _write_asv_pages(stock_run: Callable[..., None], conf: Any, readable: set[Path]) -> bool:
    """Write asv's own site, and return whether asv loaded any result."""
    loaded = False
    too_long: set[str] = set()

    def iter_results(results_dir: str) -> Iterator[Results]:
        nonlocal loaded
        for folder, name, machine in iter_results_paths(results_dir):
            path = Path(folder, name)
            if path.absolute() not in readable:
                continue
            try:
                results = Results.load(str(path), machine_name=machine)
            except UserError as error:
                log.warning(f"asv's own pages leave out a file: {error}")
                readable.remove(path.absolute())  # asv goes through the files twice
            else:
                loaded = True
                too_long.update(filter(_is_too_long, results._results))
                for key in too_long:
                    results._results.pop(key, None)
                yield _without_extremes(results)

    stock_sources = publish.iter_results, publish.iter_machine_files
    publish.iter_results, publish.iter_machine_files = iter_results, _readable_machine_files
    try:
        stock_run(conf, pull=False)
    finally:
        publish.iter_results, publish.iter_machine_files = stock_sources
    for key in sorted(too_long):
        log.warning(f"asv's own pages leave out {key!r:.80}…, as the name is too long for a file")
    return loaded


def _is_too_long(benchmark: str) -> bool:
    return len(benchmark.encode(errors="replace")) > _MOST_NAME_BYTES


def _readable_machine_files(results_dir: str) -> Iterator[str]:
    """List the machine files that load. asv names the others when it skips their results."""
    for path in iter_machine_files(results_dir):
        with contextlib.suppress(UserError, TypeError):
            if "machine" in load_json(path):
                yield path


def _without_extremes(results: Results) -> Results:
    """Drop extreme values and weights, on which asv's step search would never end."""
    for name, values in results._results.items():
        if values is not None:
            results._results[name] = [value if _is_moderate(value) else None for value in values]
    for cases in results._stats.values():
        for index, stats in enumerate(cases or ()):
            if not all(map(_is_moderate, stats.values())):
                cases[index] = None
    return results


def _is_moderate(value: object) -> bool:
    """Whether it is a number of ordinary size, or NaN, which is asv's mark for a skip."""
    return isinstance(value, int | float) and not (
        abs(value) > LARGEST or 0 < abs(value) < SMALLEST
    )


def _link_report(index: Path) -> None:
    page = index.read_text(encoding="utf-8")
    index.write_text(page.replace(NAVIGATION_ANCHOR, _LINK + NAVIGATION_ANCHOR), encoding="utf-8")
