"""The text of `vmtrace ic`."""

from msgspec import structs

from vmtrace.analysis.inline_caches import IcReport, IcSite
from vmtrace.model.paths import Paths
from vmtrace.model.trace import Info
from vmtrace.report.source_lines import marked_source
from vmtrace.report.terminal import Terminal, counted, duration

MAX_CLASSES = 8


def print_caches(report: IcReport, info: Info, limit: int | None) -> None:
    terminal, paths = Terminal(), Paths([info])
    if report.explanation:
        terminal.line(report.explanation)
    else:
        _print_sites(terminal, report, paths, limit)
    if report.optimizations:
        terminal.heading("Optimization events")
        _print_optimizations(terminal, report, paths, limit)
    terminal.footer(structs.replace(info, notes=report.notes))


def _print_sites(terminal: Terminal, report: IcReport, paths: Paths, limit: int | None) -> None:
    found = sum(site.hidden is None for site in report.sites)
    terminal.heading(
        f"Inline caches: {counted(report.records, 'transition')}, {counted(found, 'site')} to look at"
    )
    if any(site.estimated_cost_us for site in report.sites):
        terminal.line(
            "Runs and costs are estimates, for ranking. In tight loops they are often 3 to 20 times too low."
        )
    # Sites that share a line and a reason are one thing to fix. A minified script is all one line.
    grouped: dict[object, list[IcSite]] = {}
    for site in report.sites:
        column = site.column_num if site.pid is not None or site.hidden else None
        place = (site.pid, site.script_name, site.function_name, site.line_num, column)
        grouped.setdefault((place, site.reason, site.hidden), []).append(site)
    groups = sorted(
        grouped.values(), key=lambda g: (bool(g[0].hidden), -sum(s.estimated_cost_us or 0 for s in g))
    )
    explained: dict[tuple[str, str | None], int] = {}
    has_processes = len({site.pid for site in report.sites}) > 1
    for rank, group in enumerate(groups[:limit], 1):
        site = group[0]
        terminal.heading(
            f"{rank}. {_title(group, paths)}" + (f", process {site.pid}" if has_processes else "")
        )
        for text in marked_source(group):
            terminal.console.print(f"     {text}", soft_wrap=True)
        first = explained.setdefault((site.reason, site.fix), rank)
        advice = [("Reason", site.reason), ("Fix", site.fix), ("Left out", site.hidden)]
        if first != rank and site.fix:
            advice[:2] = [("Reason", f"As for {first}, with the same fix.")]
        terminal.table(["", ""], [row for row in (*_facts(group), *advice) if row[1]], indent=3)
    rest = sum(map(len, groups[len(groups[:limit]) :]))
    left_out = ", ".join(f"{count:,} {why}" for why, count in report.hidden.items())
    if rest or left_out:
        terminal.line()
    if rest:
        terminal.line(f"{counted(rest, 'more site')}: -n 0 shows them.")
    if left_out:
        terminal.line(f"Left out: {left_out}. --all lists them.")


def _title(group: list[IcSite], paths: Paths) -> str:
    site = group[0]
    subjects = ", ".join(dict.fromkeys(f"{each.type} {each.key or ''}".strip() for each in group))
    place = f"{paths.short(site.script_name) or '(no script)'}:{site.line_num or '?'}"
    return f"{site.function_name or '(anonymous)'} ({place}): {site.state} {subjects}"


def _facts(group: list[IcSite]) -> list[tuple[str, str | None]]:
    site = group[0]
    seen = [f"{name} {share:.0%}" for name, share in site.shares.items()] or site.receivers
    if len(seen) > MAX_CLASSES:
        seen = [*seen[:MAX_CLASSES], f"and {len(seen) - MAX_CLASSES} more"]
    cost = None
    if cost_us := sum(each.estimated_cost_us or 0 for each in group):
        runs = sum(each.estimated_executions or 0 for each in group)
        cost = f"about {duration(cost_us)}: {float(f'{runs:.2g}'):,.0f} runs, {site.slow_share or 0:.0%} slow"
    return [
        ("Cost", cost),
        ("History", " > ".join(site.history)),
        ("Classes" if site.pid is None else "Maps", ", ".join(seen)),
    ]


def _print_optimizations(terminal: Terminal, report: IcReport, paths: Paths, limit: int | None) -> None:
    is_timed = any(row.wall_us is not None for row in report.optimizations)
    terminal.table(
        ["Kind", "Event", ">Count", ">Time"][: 3 + is_timed],
        [
            [row.kind, row.name, row.count, duration(row.wall_us)][: 3 + is_timed]
            for row in report.optimizations
        ],
    )
    if shown := report.deoptimizations[:limit]:
        total = len(report.deoptimizations)
        terminal.heading("Deoptimizations" + (f" ({len(shown)} of {total:,})" if len(shown) < total else ""))
        terminal.table(
            [">Count", "Event", "Where", "Reason"],
            [
                [row.count, row.name, paths.describe(row.site) if row.site else "-", row.reason or "-"]
                for row in shown
            ],
        )
