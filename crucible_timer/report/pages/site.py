"""Writing the report's folder."""

import importlib.util
import shutil
from functools import partial
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.report.analysis.analyse import Analysis
from crucible_timer.report.pages.benchmark_page import write_benchmark_pages
from crucible_timer.report.pages.commit_page import write_commit_pages
from crucible_timer.report.pages.csv_files import write_csv
from crucible_timer.report.pages.exports import write_summaries
from crucible_timer.report.pages.overview import write_overview
from crucible_timer.report.pages.script_data import write_script_data
from crucible_timer.report.pages.shared import Pages, template_folders
from crucible_timer.report.pages.staging import staged
from crucible_timer.report.parallel import run_all

_CHARTS_SCRIPT = Path("static", "plotly.min.js")
_WRITERS = (  # the slowest first
    write_script_data,
    write_benchmark_pages,
    write_csv,
    write_commit_pages,
    write_overview,
    write_summaries,
)


def write_report(analysis: Analysis, output: Path) -> Path:
    """Write the report, and give the path of index.html. If that fails, the old report stays."""
    if output.exists() and not output.is_dir():
        raise CrucibleError(f"{output} is a file; name a folder for the report")
    with staged(output) as draft:
        _copy_static_files(analysis, draft)
        pages = Pages(analysis, draft, is_in_asv_site=(output.parent / "asv.js").is_file())
        run_all([partial(write, pages) for write in _WRITERS], large=pages.points.is_large)
        _refuse_to_replace_other_files(draft, output)
    return output / "index.html"


def _copy_static_files(analysis: Analysis, draft: Path) -> None:
    for folder in reversed(template_folders(analysis.project)):
        # Not copytree, which would carry over the modes of a read-only installation.
        for source in filter(Path.is_file, (folder / "static").rglob("*")):
            target = draft / source.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    plotly = importlib.util.find_spec("plotly")
    if plotly is None or plotly.origin is None:
        raise CrucibleError("the report's charts need Plotly; run `pip install plotly`")
    script = Path(plotly.origin).parent / "package_data" / _CHARTS_SCRIPT.name
    shutil.copyfile(script, draft / _CHARTS_SCRIPT)


def _refuse_to_replace_other_files(draft: Path, output: Path) -> None:
    if (output / "changes.json").is_file() and (output / _CHARTS_SCRIPT).is_file():
        return
    if taken := sorted(entry.name for entry in draft.iterdir() if (output / entry.name).exists()):
        raise CrucibleError(
            f"{output} holds {', '.join(taken)}, but no earlier report; "
            "name another folder, or move them away"
        )
