"""What the collector cost and why, for CPython and V8 alike."""

from vmtrace.analysis.gc.results import GcReport
from vmtrace.analysis.gc.summary import analyse_gc

__all__ = ["GcReport", "analyse_gc"]
