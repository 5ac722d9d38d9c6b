"""The text of `vmtrace slow`."""

from vmtrace.analysis.slow import Route, Slowest, SlowEvent
from vmtrace.model.units import counted, duration, percent
from vmtrace.report.terminal import Terminal

_SMALL_SHARE = 0.01


def print_slowest(out: Terminal, result: Slowest, route_limit: int | None) -> None:
    total = counted(result.event_count, "event")
    shown = len(result.events)
    out.line(
        f"{result.source}: " + (f"the {shown:,} slowest of {total}" if shown < result.event_count else total),
        style="bold",
    )
    for rank, event in enumerate(result.events, 1):
        out.heading(f"{rank}. {_title(event)}")
        out.line(event.explanation, indent=3)
        out.line(_breakdown(event), style="dim", indent=3)
    if result.event_count > 1:
        _print_routes(out, result.routes, route_limit)


def _title(event: SlowEvent) -> str:
    details = [
        *([f"status {event.status}"] if event.status is not None else []),
        *([f"id {event.request_id}"] if event.request_id else []),
        *(f"{key}={value!r:.40}" for key, value in list((event.args or {}).items())[:4]),
        *([event.where] if event.where else []),
        f"at {event.start_us / 1e6:,.3f} s",
    ]
    return f"{event.name}  {duration(event.wall_us)}  ({', '.join(details)})"


def _breakdown(event: SlowEvent) -> str:
    large = {c: us for c, us in event.breakdown_us.items() if us >= _SMALL_SHARE * event.wall_us}
    parts = [
        f"{cause} {'<=' * (cause in event.bounds)}{duration(us)} ({percent(us, event.wall_us)})"
        for cause, us in large.items()
    ]
    rest_us = sum(us for cause, us in event.breakdown_us.items() if cause not in large)
    return " + ".join([*parts, f"{duration(rest_us)} more"] if rest_us >= 0.01 else parts)


def _print_routes(out: Terminal, routes: list[Route], limit: int | None) -> None:
    shown = routes[:limit]
    out.heading(
        "Percentiles" + (f", {len(shown):,} of {len(routes):,} names" if len(shown) < len(routes) else "")
    )
    out.table(
        [">Count", ">p50", ">p90", ">p99", ">Max", "Name"],
        ([r.count, *map(duration, (r.p50_us, r.p90_us, r.p99_us, r.max_us)), r.name] for r in shown),
        indent=2,
    )
    tails = [route for route in shown if route.tail_cause]
    if tails:
        out.heading("How the slowest 5% differ from the median")
        out.table(
            ["Name", "Cause", ">Median", ">Tail", ">Of the gap"],
            (r for t in tails for r in _tail_rows(t)),
            indent=2,
        )


def _tail_rows(route: Route) -> list[list[object]]:
    median, tail = route.median_breakdown_us, route.tail_breakdown_us
    gaps = {cause: us - median.get(cause, 0) for cause, us in tail.items()}
    whole_us = sum(gap for gap in gaps.values() if gap > 0)
    causes = sorted((c for c in gaps if gaps[c] >= 0.05 * whole_us), key=lambda c: -gaps[c])
    return [
        [
            "" if rank else route.name,
            c,
            duration(median.get(c, 0)),
            duration(tail[c]),
            percent(gaps[c], whole_us),
        ]
        for rank, c in enumerate(causes)
    ]
