"""The text and the Markdown of `vmtrace diff`."""

import re
from collections.abc import Iterator

from vmtrace.analysis.diff import NOTICEABLE_SHARE, Change, Comparison
from vmtrace.model.units import counted, duration
from vmtrace.report.terminal import Terminal, caveats, plain

_TITLES = {
    "group": "Groups",
    "counter": "Counters",
    "function": "Functions",
    "route": "Routes (mean per event)",
}
_STARTUP_ROWS = 5

Table = tuple[str, list[str], list[list[str]]]
"""A title, the columns, and rows that end with a name from the trace."""


def print_comparison(out: Terminal, comparison: Comparison, limit: int | None) -> None:
    out.line(_sides(comparison), style="bold")
    for total in comparison.totals:
        out.line(_total(total), indent=2)
    for title, columns, rows in _tables(comparison, limit):
        out.heading(title)
        out.table(columns, rows, indent=2)
    out.caveats(comparison.lost, comparison.notes)
    out.heading(_verdict(comparison))
    for row in _failures(comparison, limit):
        out.line(f"{_name(row)}{_growth(row)}", style="red", indent=2)


def markdown(comparison: Comparison, limit: int | None) -> str:
    """For a pull request: the verdict first, and the tables folded away unless they show a real change."""
    lines = [f"### vmtrace: {_verdict(comparison)}", ""]
    lines += [f"- {_code(_name(row))}{_growth(row)}" for row in _failures(comparison, limit)]
    lines += ["", f"{_sides(comparison)}. {' '.join(f'{_total(total)}.' for total in comparison.totals)}", ""]
    for title, columns, rows in _tables(comparison, limit):
        real = any(row[-2] in ("FAIL", "yes") for row in rows)
        lines += [f"<details{' open' * real}><summary>{title}</summary>", ""]
        lines += [_table_row([column.removeprefix(">") for column in columns])]
        lines += [_table_row(["---:" if column.startswith(">") else "---" for column in columns])]
        lines += [_table_row([*row[:-1], _code(row[-1]).replace("|", "\\|")]) for row in rows]
        lines += ["", "</details>", ""]
    lines += [f"> {_escaped(sentence)}\n" for sentence in caveats(comparison.lost, comparison.notes)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip() + "\n"


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _code(text: str) -> str:
    """In a code span nothing is a tag, a link, a mention or an emoji."""
    # Renderers disagree on whether a backslash before a pipe keeps the pipe inside its table cell.
    text = re.sub(r"\\(?=\|)", r"\\x5c", plain(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text.strip() else f"`{text}`"


def _escaped(sentence: str) -> str:
    """Notes may quote a trace, so all but plain words and our own code spans go into a code span."""
    harmless = re.fullmatch(r"(?:[\w ,;%()'-]|[.:](?= |$|\d)|`[\w -]+`)*", sentence)
    return sentence if harmless else _code(sentence)


def _sides(comparison: Comparison) -> str:
    return f"{counted(len(comparison.before), 'run')} before, {len(comparison.after):,} after"


def _total(row: Change) -> str:
    label = "Start-up" if row.startup else "Running time"
    noise = {None: "", False: ", within the noise", True: ", significant"}[row.significant]
    return f"{label}: {duration(row.before_us)} to {duration(row.after_us)} ({_percent(row)}{noise})"


def _verdict(comparison: Comparison) -> str:
    failures = sum(row.fails for row in comparison.changes)
    real = sum(bool(row.significant) for row in comparison.changes)
    if comparison.fail_over_percent is not None:
        growth = f"grew by over {comparison.fail_over_percent:g}%"
        if failures:
            return f"Failed: {counted(failures, 'row')} {growth}"
        return f"Passed: no row that matters {growth}" + (
            " beyond the noise" if comparison.noise_from else ""
        )
    if comparison.noise_from is None:
        return "The noise is unknown, so no change can be called significant"
    return counted(real, "significant change") if real else "No significant change"


def _failures(comparison: Comparison, limit: int | None) -> list[Change]:
    return [row for row in comparison.changes if row.fails][:limit]


def _growth(row: Change) -> str:
    kind = f"{row.kind}, start-up" if row.startup else row.kind
    return f" ({kind}): {duration(row.before_us)} to {duration(row.after_us)}, {_percent(row)}"


def _name(row: Change) -> str:
    return f"{row.name} ({row.file}:{row.line})" if row.file else row.name


def _percent(row: Change) -> str:
    return "new" if row.change_percent is None else f"{row.change_percent:+,.1f}%"


def _count(row: Change) -> str:
    before, after = round(row.before_count), round(row.after_count)
    return f"{before:,}" if before == after else f"{before:,} to {after:,}"


def _tables(comparison: Comparison, limit: int | None) -> Iterator[Table]:
    intervals = comparison.noise_from is not None
    columns = [">Before", ">After", ">Change", *[">95% +/-"] * intervals, ">Percent", ">Count"]
    columns += ["Significant" if intervals else "", "Name"]
    floor_us = NOTICEABLE_SHARE * sum(total.before_us for total in comparison.totals) if limit else 0
    for startup in (False, True):
        for kind, title in _TITLES.items():
            rows = [row for row in comparison.changes if row.kind == kind and row.startup == startup]
            end = limit and min(limit, max(_STARTUP_ROWS, limit // 2)) if startup else limit
            # The first row stays, to show how small the largest change is.
            shown = rows[:1] + [row for row in rows[1:] if abs(row.impact_us) >= floor_us]
            shown = sorted(shown, key=lambda row: not row.fails)[:end]
            if shown:
                cut = f", {len(shown):,} of {len(rows):,}" if len(shown) < len(rows) else ""
                heading = f"Start-up {title.lower()}" if startup else title
                yield heading + cut, columns, [_cells(row, intervals) for row in shown]


def _cells(row: Change, intervals: bool) -> list[str]:
    margin = duration(row.interval_us[1] - row.change_us if row.interval_us else None)
    real = {None: "?" if intervals else "", False: "no", True: "yes"}[row.significant]
    times = [duration(row.before_us), duration(row.after_us), duration(row.change_us, signed=True)]
    return [
        *times,
        *[margin] * intervals,
        _percent(row),
        _count(row),
        "FAIL" if row.fails else real,
        _name(row),
    ]
