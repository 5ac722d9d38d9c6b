"""The runs of `vmtrace tune`. Settings take turns, so that a drift in the machine's speed hits all alike."""

import os
import resource
import sys
import tempfile
from collections.abc import Sequence

from vmtrace.analysis.gc import GcReport, analyse_gc
from vmtrace.analysis.gc.tuning import AS_IT_IS, Measurement, Setting, Tuning, judge, settings_to_try
from vmtrace.errors import VmtraceError
from vmtrace.launch.process import Exit, exit_like
from vmtrace.launch.recording import record_command
from vmtrace.model.records import Mark
from vmtrace.model.trace import Trace
from vmtrace.readers import open_trace
from vmtrace.report.progress import progress


class ProgramFailedError(VmtraceError):
    """The program did not exit with status 0."""


def run_trials(command: Sequence[str], repeat: int) -> Tuning:
    with progress("Trying GC settings") as advance_to:
        # The first run also warms the caches, so it is not one of those that are compared.
        first, report, messages = _run(command, AS_IT_IS)
        settings = [AS_IT_IS, *settings_to_try(report)]
        if len(settings) == 1:
            return judge({AS_IT_IS: [first]}, report.lost, [*report.notes, *messages])
        runs: dict[Setting, list[Measurement]] = {setting: [] for setting in settings}
        failed = set()
        lost = dict(report.lost)
        for turn in range(repeat * len(settings)):
            advance_to(turn + 1, repeat * len(settings) + 1)
            setting = settings[(turn + turn // len(settings)) % len(settings)]
            if setting in failed:
                continue
            try:
                measurement, later, _ = _run(command, setting)
            except ProgramFailedError:
                if setting == AS_IT_IS:
                    raise
                failed.add(setting)
                runs[setting].clear()
            else:
                runs[setting].append(measurement)
                lost |= later.lost
    return judge(runs, lost, [*report.notes, *messages])


def _run(command: Sequence[str], setting: Setting) -> tuple[Measurement, GcReport, list[str]]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VMTRACE_")}
    environment |= {"VMTRACE_GC_SETTING": setting.words, "VMTRACE_DISABLE": "functions,compile"}
    with (
        tempfile.TemporaryDirectory(prefix="vmtrace-") as folder,
        tempfile.TemporaryFile() as errors,
        open(os.devnull, "r+b") as nothing,
    ):
        path = os.path.join(folder, "trace.json")
        redirect = {0: nothing.fileno(), 1: nothing.fileno(), 2: errors.fileno()}
        recording = record_command(command, path, environment, redirect)
        ended = recording.exit
        if ended.signalled:
            exit_like(ended.status or 1)
        if ended.status:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 500))
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            how = f"exited with status {ended.status}" if ended.status > 0 else f"got signal {-ended.status}"
            raise ProgramFailedError(
                f"Only a program that succeeds can be tuned. This one {how}. {last_line}"
            )
        if not recording.saved:
            raise VmtraceError(" ".join(["Only Python programs can be tuned.", *recording.messages]))
        trace = open_trace(path)
        if trace.info.runtime != "cpython":
            raise VmtraceError("Only Python programs can be tuned.")
        report = analyse_gc([trace], longest=0)
        longest_us = max(
            (row.pause_us.max for row in report.generations if row.period != "shutdown"), default=0
        )
        wall_us = (ended.ended_ns - ended.started_ns) / 1000
        return (
            Measurement(report.pause_us, longest_us, wall_us, _peak_bytes(ended, trace)),
            report,
            recording.messages,
        )


def _peak_bytes(ended: Exit, trace: Trace) -> float | None:
    """Of the largest process. On Linux a child's figure starts from its parent's."""
    if sys.platform == "darwin":
        return ended.usage.ru_maxrss
    if ended.usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        return ended.usage.ru_maxrss << 10
    peaks = [mark.args["bytes"] for mark in trace.scan(Mark) if mark.name == "PeakMemory" and mark.args]
    return max(peaks, default=None)
