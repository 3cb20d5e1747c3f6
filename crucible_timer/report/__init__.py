"""History in, pages out."""

from crucible_timer.report.analysis import Analysis, analyse
from crucible_timer.report.changes import Change, State
from crucible_timer.report.setup import ReportSetup
from crucible_timer.report.site import write_report

__all__ = ["Analysis", "Change", "ReportSetup", "State", "analyse", "write_report"]
