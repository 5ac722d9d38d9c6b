"""What `vmtrace run` prints when the program has ended. It imports little, to keep a short run short."""

import shlex
import sys

from vmtrace.analysis.totals import FunctionRow, Totals, total_up
from vmtrace.model.groups import WAIT
from vmtrace.model.paths import Paths
from vmtrace.model.trace import Trace
from vmtrace.model.units import duration, percent
from vmtrace.report.terminal import Terminal, plain
from vmtrace.report.timeline import print_groups
from vmtrace.report.totals import NO_V8_CALL_STATS, headline, is_waiting, main_running_us, main_us, place

_FUNCTIONS = 5
_FINDINGS = 3
_HEAVY_GC_SHARE = 0.05


def print_summary(trace: Trace, path: str, *, call_stats: bool = False, summary: bool = True) -> None:
    """One screen on stderr, which ends with what to try next; before it, V8's table if asked for."""
    totals = total_up([trace])
    lacks_v8_stats = totals.runtime == "v8" and not totals.counters
    if call_stats and lacks_v8_stats:
        print(f"vmtrace: {NO_V8_CALL_STATS}", file=sys.stderr)
        lacks_v8_stats = False
    elif call_stats:
        sys.stderr.write(call_stats_table(totals))
    if not summary:
        return
    out = Terminal(stderr=True)
    out.line()
    out.line(
        ": ".join(filter(None, ("vmtrace", headline(totals) or "no counters were recorded"))), style="bold"
    )
    whole_us = main_running_us(totals)
    groups = sorted(
        (row for row in totals.groups if row.name != WAIT and main_us(row)), key=main_us, reverse=True
    )
    functions = sorted(filter(_is_worth_a_line, totals.functions), key=main_us, reverse=True)[:_FUNCTIONS]
    paths = Paths([trace.info])
    if groups:
        rows = [(duration(main_us(row)), percent(main_us(row), whole_us), row.name) for row in groups]
        out.table([">Time", ">Share", "Group"], rows, indent=2)
    elif totals.timeline:
        print_groups(out, "Groups of trace events", totals.timeline.groups)
    if functions:
        out.line()
        lines = [(duration(main_us(row)), row.calls, place(row, paths)) for row in functions]
        out.table([">Self", ">Calls", "Function"], lines, indent=2)
    if totals.findings:
        out.line()
    for finding in totals.findings[:_FINDINGS]:
        out.line(f"{finding.message} Cost: {duration(finding.cost_us)}.", style="yellow", indent=2)
    out.caveats(totals.lost, [*totals.notes, *([NO_V8_CALL_STATS] if lacks_v8_stats else [])])
    out.line()
    out.line(f"Saved {path}. Next:")
    argument = shlex.quote(f"./{path}" if path.startswith("-") else path)
    for command, purpose in _next_steps(totals, trace.info.categories or []):
        print(f"  vmtrace {command:6} {plain(argument)}   # {purpose}", file=sys.stderr)


def _is_worth_a_line(row: FunctionRow) -> bool:
    """The importer's own functions only repeat what the group Import says."""
    return bool(main_us(row)) and not is_waiting(row) and not row.file.startswith("<frozen importlib._")


def _next_steps(totals: Totals, categories: list[str]) -> list[tuple[str, str]]:
    steps = [("report", "the fixes, and all tables" if totals.findings else "all tables")]
    if totals.events.keys() - {"script"}:
        steps.insert(0, ("slow", "why the slowest were slow"))
    groups = totals.groups or (totals.timeline.groups if totals.timeline else [])
    gc_us = sum(row.self_us or 0 for row in groups if row.name == "GC")
    if "gc" in categories and gc_us > max(_HEAVY_GC_SHARE * totals.running_us, 10_000):
        steps.append(("gc", "pauses, and how to shorten them"))
    if "ic_stats" in categories:
        steps.append(("ic", "sites that defeat their caches"))
    return steps


def call_stats_table(totals: Totals) -> str:
    """The table that V8 prints for --runtime-call-stats, column for column. Waiting is left out."""
    rows = [(row.self_us, row.count, plain(row.name)) for row in totals.counters if row.group != WAIT]
    total_us = sum(us for us, _, _ in rows)
    total_count = sum(count for _, count, _ in rows)

    def line(us: float, count: int, name: str) -> str:
        time_share, count_share = 100 * us / (total_us or 1), 100 * count / (total_count or 1)
        return f"{name:>50}{us / 1000:10.2f}ms {time_share:6.2f}%{count:10} {count_share:6.2f}%\n"

    return "".join(
        [
            f"{'Runtime Function/C++ Builtin':>50}{'Time':>12}{'Count':>18}\n{'=' * 88}\n",
            *(line(*row) for row in sorted(rows, reverse=True)),
            f"{'-' * 88}\n",
            line(total_us, total_count, "Total"),
        ]
    )
