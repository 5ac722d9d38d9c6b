"""What every text report shares. Text from a trace is never read as markup or as a control code."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vmtrace.model.trace import Info

_ESCAPES = {
    code: ascii(chr(code))[1:-1]
    for codes in (
        range(32),
        range(0x7F, 0xA0),
        range(0x2028, 0x202F),
        range(0x2066, 0x206A),
        range(0xD800, 0xE000),
    )
    for code in codes
}
_PIPE_WIDTH = 10_000  # Output that is piped keeps each row and sentence on one line, for grep.


def plain(text: str) -> str:
    """Spell out control characters, so that text from a trace cannot drive the terminal."""
    return text.translate(_ESCAPES)


def duration(us: float | None, *, signed: bool = False) -> str:
    """Three significant digits and a unit. What was not measured is a dash."""
    if us is None:
        return "-"
    size = abs(us)
    value, unit = (us / 1e6, "s") if size >= 999_500 else (us / 1e3, "ms") if size >= 999.5 else (us, "us")
    decimals = 0 if abs(value) >= 99.95 or not value else 1 if abs(value) >= 9.995 else 2
    return f"{value:{'+' if signed and value else ''},.{decimals}f} {unit}"


def percent(part: float, whole: float = 1.0) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def size(count_bytes: float | None) -> str:
    """In the units of V8's logs, where a MB is 2^20 bytes."""
    if count_bytes is None:
        return "-"
    for unit, scale in (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)):
        if abs(count_bytes) >= scale:
            return f"{count_bytes / scale:,.1f} {unit}"
    return f"{count_bytes:.0f} B"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def caveats(lost: Mapping[str, int], notes: Iterable[str]) -> list[str]:
    """The sentences that end a report on a trace with something missing."""
    missing = ", ".join(f"{reason} ({count:,})" for reason, count in lost.items())
    return [*([f"Missing from this trace: {missing}."] if lost else []), *(f"Note: {n}" for n in notes)]


class Terminal:
    """Prints headings, sentences and tables with Rich, which is imported only now."""

    def __init__(self, *, stderr: bool = False) -> None:
        from rich.console import Console

        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.console.is_terminal and "COLUMNS" not in os.environ:
            self.console.width = _PIPE_WIDTH
        self._started = False

    def heading(self, text: str) -> None:
        if self._started:
            self.console.print()
        self.line(text, style="bold")

    def line(self, text: str = "", *, style: str | None = None, indent: int = 0) -> None:
        from rich.text import Text

        self._started = True
        for wrapped in Text(plain(text)).wrap(self.console, max(self.console.width - indent, 20)):
            self.console.print(" " * indent + wrapped.plain.rstrip(), style=style, soft_wrap=True)

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
        """A column whose title starts with ">" is aligned right, and never wrapped."""
        from rich.segment import Segment, Segments
        from rich.table import Table
        from rich.text import Text

        self._started = True
        table = Table(
            box=None, pad_edge=False, header_style="dim", show_header=any(c.strip(">") for c in columns)
        )
        for title in columns:
            right = title.startswith(">")
            label = Text(plain(title.removeprefix(">")))
            table.add_column(label, justify="right" if right else "left", no_wrap=right, overflow="fold")
        for row in rows:
            table.add_row(*(Text(f"{c:,}" if isinstance(c, int) else plain(str(c))) for c in row))
        options = self.console.options.update_width(max(self.console.width - indent, 20))
        segments = []
        for line in self.console.render_lines(table, options, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            last = [Segment(line[-1].text.rstrip(), line[-1].style)] if line else []
            segments += [Segment(" " * indent), *line[:-1], *last, Segment.line()]
        self.console.print(Segments(segments), crop=False)

    def footer(self, *infos: "Info") -> None:
        """Say what is missing from the traces. Call it after the last scan."""
        for info in infos:
            sentences = caveats(info.lost, info.notes)
            if sentences:
                self.line()
            for sentence in sentences:
                self.line(f"{info.source}: {sentence}" if len(infos) > 1 else sentence, style="yellow")
