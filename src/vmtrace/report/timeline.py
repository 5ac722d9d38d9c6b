"""The part of a report that comes from slices, and V8's compiler phases and deoptimizations."""

from collections.abc import Sequence

from vmtrace.analysis.timeline import DeoptimizationRow, SliceRow, Timeline
from vmtrace.model.units import counted, duration, percent
from vmtrace.report.terminal import Terminal


def foreground_us(row: SliceRow) -> float:
    return max(round((row.self_us or 0) - row.background_self_us, 3), 0.0)


def slices_headline(timeline: Timeline) -> str:
    background_us = sum(row.background_self_us for row in timeline.groups)
    text = f"{duration(sum(map(foreground_us, timeline.groups)))} inside trace events"
    return text + (f", plus {duration(background_us)} in the background" if background_us else "")


def print_timeline(out: Terminal, timeline: Timeline, limit: int | None, *, has_counters: bool) -> None:
    if has_counters:
        print_groups(out, "Parsing and compiling JavaScript", timeline.phases, shares=False)
    else:
        print_groups(out, "Groups of trace events", timeline.groups)
        _print_slices(out, timeline, limit)
    samples = sum(row.own for row in timeline.samples)
    out.ranking(
        f"Functions, estimated from {counted(samples, 'sample')}",
        [">Self", ">Total", ">Samples", "Function"],
        timeline.samples,
        lambda row: [percent(row.own, samples), percent(row.total, samples), row.own, row.site],
        limit,
    )
    _print_deoptimizations(out, timeline.deoptimizations, limit)
    if timeline.collections or timeline.has_ic_records:
        out.line()
    if timeline.collections:
        pauses = f"{counted(timeline.collections, 'collection')}, of {duration(timeline.pause_us)} in all"
        out.line(f"It has {pauses}: see `vmtrace gc`.")
    if timeline.has_ic_records:
        out.line("It has inline-cache records: see `vmtrace ic`.")


def print_groups(out: Terminal, title: str, groups: Sequence[SliceRow], *, shares: bool = True) -> None:
    whole_us = sum(map(foreground_us, groups))
    has_background = any(row.background_self_us for row in groups)
    out.ranking(
        title,
        ["Group", ">Time", *[">Share"] * shares, *[">Background"] * has_background],
        sorted(groups, key=foreground_us, reverse=True) if shares else groups,
        lambda row: [
            row.name,
            duration(foreground_us(row)),
            *[percent(foreground_us(row), whole_us)] * shares,
            *[duration(row.background_self_us)] * has_background,
        ],
        None,
    )
    if shares and groups:
        out.line("Time outside every trace event is in no share.", style="dim", indent=2)


def _print_slices(out: Terminal, timeline: Timeline, limit: int | None) -> None:
    has_background = any(row.background_self_us for row in timeline.slices)
    out.ranking(
        "Slices",
        [">Self", *[">In background"] * has_background, ">Total", ">Count", "Group", "Name"],
        timeline.slices,
        lambda row: [
            duration(row.self_us),
            *[duration(row.background_self_us)] * has_background,
            duration(row.total_us),
            row.count,
            row.group,
            row.name,
        ],
        limit,
    )
    out.ranking(
        "Async slices",
        [">Total", ">Count", "Group", "Name"],
        timeline.async_slices,
        lambda row: [duration(row.total_us), row.count, row.group, row.name],
        limit and min(limit, max(5, limit // 3)),
    )
    if sum(row.tid is not None for row in timeline.threads) > 1:
        several = len({row.source for row in timeline.threads}) > 1
        out.ranking(
            "Processes and threads",
            [">Time", ">Pid", "Name"],
            timeline.threads,
            lambda row: [duration(row.self_us), str(row.pid), row.name + f" in {row.source}" * several],
            limit,
        )


def _print_deoptimizations(out: Terminal, rows: Sequence[DeoptimizationRow], limit: int | None) -> None:
    explained = [row for row in rows if row.reason or row.file]
    out.ranking(
        "Deoptimizations",
        [">Count", "Kind", "Where", "Reason"],
        explained,
        lambda row: [row.count, row.kind, deoptimized_place(row), row.reason or ""],
        limit,
    )
    if unexplained := sum(row.count for row in rows) - sum(row.count for row in explained):
        out.line()
        out.line(
            f"V8 wrote {counted(unexplained, 'deoptimization event')}, with no place or reason. "
            "To list those: vmtrace run --enable ic_stats -- node app.js"
        )


def deoptimized_place(row: DeoptimizationRow) -> str:
    line = f"{row.file}:{row.line}" if row.file else ""
    return f"{row.function} ({line})" if row.function and line else row.function or line
