"""The report: it reads a history of results, finds its changes and writes the pages."""

from crucible_timer.report.analysis.analyse import Analysis, analyse
from crucible_timer.report.analysis.changes import Change, State
from crucible_timer.report.pages.site import write_report
from crucible_timer.report.setup import ReportSetup

__all__ = ["Analysis", "Change", "ReportSetup", "State", "analyse", "write_report"]
