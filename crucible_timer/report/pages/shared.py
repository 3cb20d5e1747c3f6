"""What every page shares: the templates, the links between pages, and the folder being written."""

import functools
import traceback
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from crucible_timer.errors import CrucibleError
from crucible_timer.phrases import (
    counted,
    format_change,
    format_change_interval,
    format_value,
    some_of,
)
from crucible_timer.present.words import cost_words, verdict_word
from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.analysis.baselines import Baselines
from crucible_timer.report.analysis.findings import rank_of
from crucible_timer.report.pages import formats, moves, search
from crucible_timer.report.pages.case_labels import CaseLabels
from crucible_timer.report.pages.next_steps import NextSteps
from crucible_timer.report.pages.sparkline import sparkline
from crucible_timer.report.results.commits import Commit
from crucible_timer.report.results.history import Series
from crucible_timer.report.setup import ReportSetup


def template_folders(project: ReportSetup) -> list[Path]:
    """The folders to look for templates in: the project's, if it has one, and then ours."""
    built_in = _built_in_folder()
    if project.templates is None:
        return [built_in]
    if not project.templates.is_dir():
        raise CrucibleError(f'{project.templates} is no folder; fix "templates" in the config')
    return [project.templates, built_in]


def _built_in_folder() -> Path:
    """Our templates' folder: inside the installed package, but beside it in a clone."""
    package = Path(__file__).parents[2]
    installed = package / "html_templates"
    return installed if installed.is_dir() else package.with_name("html_templates")


class Pages:
    """Renders templates into the report's folder."""

    def __init__(self, analysis: Analysis, folder: Path, *, is_in_asv_site: bool) -> None:
        self.analysis, self.folder = analysis, folder
        self.points = analysis.history.points
        self.baselines = Baselines(analysis)
        self.case_labels = CaseLabels(analysis.history.series)
        self.next_steps = NextSteps(analysis, self.case_labels)
        self.tracks = list(dict.fromkeys(series.track for series in analysis.history.series))
        self._environment = _environment(analysis.project)
        self._environment.globals.update(
            analysis=analysis,
            project=analysis.project,
            tracks=self.tracks,
            case_labels=self.case_labels,
            baselines=self.baselines,
            next_steps=self.next_steps.of,
            step_of=moves.step_of,
            left_of=moves.left_of,
            shares_of_peak=functools.partial(moves.shares_of_peak, points=self.points),
            kernel_rows=moves.kernel_rows,
            rank_of=rank_of,
            range_key=search.range_key,
            dates_and_versions=functools.partial(search.dates_and_versions, self.points),
            word_for=moves.word_for,
            asv_site="../index.html" if is_in_asv_site else None,
            chart_url=self.chart_url,
            benchmark_url=benchmark_url,
            commit_url=commit_url,
            sparkline=functools.cache(lambda series: sparkline(analysis, series)),
        )

    def chart_url(
        self, series: Series, at: Commit | None = None, *, names_track: bool = True
    ) -> str:
        """A link to a series' chart, by names and hashes so that it outlives the next publish."""
        query = {"case": series.case.name}
        if names_track:
            query["on"] = series.track.key
        if at:
            query["at"] = at.hash
        return f"{benchmark_url(series.owner.benchmark)}?{urlencode(query, errors='replace')}"

    def render(self, template: str, url: str, **values: Any) -> None:
        root = "../" * url.count("/")
        try:
            text = self._environment.get_template(template).render(root=root, **values)
        except Exception as error:  # a user's template can raise anything
            if self.analysis.project.templates is None:
                raise
            place = _place_of(error) or template
            raise CrucibleError(f"{place}: {error}; fix the template") from error
        self.write(url, text)

    def write(self, url: str, content: str | bytes) -> None:
        path = self.folder / url
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


@functools.lru_cache(maxsize=4096)
def benchmark_url(name: str) -> str:
    return f"benchmark/{formats.file_stem(name)}.html"


def commit_url(commit: Commit) -> str:
    return f"commit/{commit.hash}.html"


def _environment(project: ReportSetup) -> jinja2.Environment:
    folders = template_folders(project)
    loader, built_in = (
        jinja2.FileSystemLoader(some, encoding="utf-8-sig") for some in (folders, folders[-1])
    )
    environment = jinja2.Environment(
        # An override extends "default/base.html" to change one block of it.
        loader=jinja2.ChoiceLoader([jinja2.PrefixLoader({"default": built_in}), loader]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_writable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        value=format_value,
        word=verdict_word,
        moment=formats.format_moment,
        digest=formats.digest,
        change=format_change,
        change_interval=format_change_interval,
        counted=counted,
        some_of=some_of,
        cost_words=cost_words,
        day=lambda date: formats.format_moment(date)[:10],
    )
    return environment


def _writable(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return formats.writable(str(value)) if is_text else value


def _place_of(error: Exception) -> str | None:
    """The template and line of an error, which Jinja puts into the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{f.filename}, line {f.lineno}" for f in frames if not f.filename.endswith(".py")]
    return places[-1] if places else None
