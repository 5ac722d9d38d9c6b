"""The GC report as text."""

from collections.abc import Callable, Sequence

from vmtrace.analysis.gc.results import Bucket, GcReport, Heap, KeyStatistics, LongPause
from vmtrace.model.paths import Paths
from vmtrace.model.trace import Info
from vmtrace.report.terminal import Terminal, caveats, counted, duration, percent, size

_BAR_WIDTH = 30
_PERIODS = {"running": "", "startup": "start-up, ", "shutdown": "shutdown, "}


def print_gc(report: GcReport, infos: Sequence[Info], limit: int | None) -> None:
    terminal, paths = Terminal(), Paths(infos)
    if report.generations:
        _totals(terminal, report)
        _details(terminal, report, paths, limit)
    else:
        terminal.line("No collections.")
    for statistics in report.keys:
        _key(terminal, statistics)
    if report.generations:
        terminal.heading("Advice" if report.advice else "Nothing in this run calls for a change.")
    for number, advice in enumerate(report.advice):
        if number:
            terminal.line()
        terminal.line(advice.message, indent=2)
        print_lines_to_paste(advice.fix)
    print_caveats(terminal, report.lost, report.notes)


def print_caveats(terminal: Terminal, lost: dict[str, int], notes: list[str]) -> None:
    sentences = caveats(lost, notes)
    for sentence in ["", *sentences] if sentences else ():
        terminal.line(sentence, style="yellow")


def print_lines_to_paste(lines: str) -> None:
    """Never wrapped, or they would not run. They are vmtrace's own text, not the trace's."""
    for line in lines.splitlines():
        print("    " + line)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"


def _totals(terminal: Terminal, report: GcReport) -> None:
    steps = f" and {counted(report.marking_steps, 'marking step')}" if report.marking_steps else ""
    terminal.heading(
        f"{counted(report.collections, 'collection')} ({report.minor:,} minor, {report.major:,} major)"
        f"{steps} paused for {duration(report.pause_us)}; the longest took {duration(report.max_pause_us)}"
    )
    rows = []
    for row in report.generations:
        pause = row.pause_us
        times = map(duration, (pause.total, pause.p50, pause.p90, pause.p99, pause.max))
        survival = "-" if row.survival is None else percent(row.survival)
        rows.append([_PERIODS[row.period] + row.name, pause.count, *times, _number(row.collected), survival])
    _table(terminal, ["", ">Count", ">Total", ">p50", ">p90", ">p99", ">Max", ">Freed", ">Survived"], rows)
    if not report.histogram:
        return
    terminal.line()
    apart = any(row.period != "running" for row in report.generations)
    terminal.line(
        f"{'Apart from start-up and shutdown, pauses' if apart else 'Pauses'} took "
        f"{percent(report.running_pause_us, report.running_us)} of {duration(report.running_us)}."
    )
    if report.fruitless:
        terminal.line(
            f"{counted(report.fruitless, 'collection')} freed nothing, in {duration(report.fruitless_us)}."
        )
    if report.promoted:
        promoted = (
            size(report.promoted) if report.unit == "bytes" else counted(int(report.promoted), "object")
        )
        terminal.line(f"Over the whole run, {promoted} moved into the oldest generation.")


def _details(terminal: Terminal, report: GcReport, paths: Paths, limit: int | None) -> None:
    if report.histogram:
        terminal.heading("Pauses")
        _histogram(terminal, report.histogram, duration)
    if phases := [(name, us) for name, us in report.phases_us.items() if us][:limit]:
        terminal.heading("Phases (approximate)" if report.phases_approximate else "Phases")
        rows = [[name, duration(us), percent(us, report.pause_us)] for name, us in phases]
        _table(terminal, ["", ">Time", ">Share"], rows)
    if report.incremental:
        terminal.heading("Incremental work in the cycles that ended")
        steps = [
            [it.scope, duration(it.total_us), it.steps, duration(it.longest_us)] for it in report.incremental
        ]
        _table(terminal, ["", ">Time", ">Steps", ">Longest"], steps)
    if report.longest:
        terminal.heading("Longest pauses")
        _longest(terminal, report, paths)
    if report.causes:
        terminal.heading("What set them off")
        causes = [
            [duration(it.pause_us), it.count, it.reason or "-", paths.describe(it.site) if it.site else "-"]
            for it in report.causes[:limit]
        ]
        _table(terminal, [">Time", ">Count", "Reason", "Line"], causes)
    if heaps := [heap for heap in report.heaps if heap.collections][:limit]:
        terminal.heading("Heap")
        _heaps(terminal, report, heaps)
    if report.utilization:
        terminal.heading("Minimum mutator utilization: the program's share of its worst stretch of")
        titles = [f">{it.window_us / 1000:,.0f} ms" for it in report.utilization]
        _table(terminal, titles, [[percent(it.utilization) for it in report.utilization]])


def _table(terminal: Terminal, titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Leave out each column that this runtime gives nothing for."""
    kept = [index for index in range(len(titles)) if any(row[index] != "-" for row in rows)]
    terminal.table([titles[i] for i in kept], [[row[i] for i in kept] for row in rows], indent=2)


def _histogram(terminal: Terminal, buckets: list[Bucket], show: Callable[[float], str]) -> None:
    most = max(bucket.count for bucket in buckets)
    rows = [
        [show(it.high), it.count, show(it.total), "#" * -(-it.count * _BAR_WIDTH // most)] for it in buckets
    ]
    _table(terminal, [">Under", ">Count", ">Total", ""], rows)


def _longest(terminal: Terminal, report: GcReport, paths: Paths) -> None:
    several = len(report.heaps) > 1
    rows = [
        [
            duration(it.pause_us),
            duration(it.start_us),
            (it.pid if report.unit == "objects" else f"{it.pid}/{it.tid}") if several else "-",
            it.name,
            _number(it.collected),
            paths.describe(it.site) if it.site else it.reason or "-",
            _victims(it),
        ]
        for it in report.longest
    ]
    rows = [[str(cell) for cell in row] for row in rows]
    _table(terminal, [">Pause", ">At", "Process", "Kind", ">Freed", "Set off by", "Held up"], rows)


def _victims(pause: LongPause) -> str:
    names = [f"{it.name} [{it.request_id}]" if it.request_id else it.name for it in pause.hit[:2]]
    more = pause.hit_count - len(names)
    return ", ".join(names) + (f" and {more:,} more" if more else "") or "-"


def _heaps(terminal: Terminal, report: GcReport, heaps: list[Heap]) -> None:
    def rate(per_s: float | None) -> str:
        if per_s is None or report.unit is None:
            return "-"
        return f"{size(per_s)}/s" if report.unit == "bytes" else f"{per_s:,.0f} objects/s"

    several_sources = len({heap.source for heap in heaps}) > 1
    rows = [
        [
            heap.source if several_sources else "-",
            str(heap.pid) if heap.isolate is None else f"{heap.pid}/{heap.isolate}",
            heap.collections,
            duration(heap.pause_us),
            *map(size, (heap.first_bytes, heap.peak_bytes, heap.last_bytes)),
            rate(heap.allocated_per_s),
        ]
        for heap in heaps
    ]
    whose = "Process" if report.unit == "objects" else "Process/isolate"
    titles = ["Input", whose, ">Collections", ">Paused", ">First", ">Peak", ">Last", ">Allocation"]
    _table(terminal, titles, rows)


def _key(terminal: Terminal, statistics: KeyStatistics) -> None:
    it = statistics.values
    terminal.heading(statistics.key)
    figures = [it.count, it.total, it.min, it.mean, it.p50, it.p90, it.p99, it.max]
    titles = [">Count", ">Total", ">Min", ">Mean", ">p50", ">p90", ">p99", ">Max"]
    _table(terminal, titles, [[_number(figure) for figure in figures]])
    terminal.line()
    _histogram(terminal, statistics.histogram, _number)
