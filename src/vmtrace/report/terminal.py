"""What every text report shares. Text from a trace is never read as markup or as a control code."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from vmtrace.model.units import counted, duration, percent, size

if TYPE_CHECKING:
    from rich.console import Console

    from vmtrace.model.trace import Info

__all__ = ["Terminal", "caveats", "counted", "duration", "inert", "percent", "plain", "size"]

Row = TypeVar("Row")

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
_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_PIPE_WIDTH = 1 << 20  # Output that is piped keeps each row and sentence on one line, for grep.


def plain(text: str) -> str:
    """Spell out control characters, so that text from a trace cannot drive the terminal."""
    return text.translate(_ESCAPES)


@functools.lru_cache(maxsize=1 << 14)
def inert(text: str) -> str:
    """Text that a spreadsheet does not take for a formula, nor a terminal for a command."""
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def caveats(lost: Mapping[str, int], notes: Iterable[str]) -> list[str]:
    """The sentences that end a report on a trace with something missing."""
    missing = ", ".join(f"{reason} ({count:,})" for reason, count in lost.items())
    return [*([f"Missing from this trace: {missing}."] if lost else []), *(f"Note: {n}" for n in notes)]


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - _cells(text))
    return padding + text if right else text + padding


class Terminal:
    """Prints headings, sentences and tables. Rich is slow to import, so it comes in only to wrap."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._file = sys.stderr if stderr else sys.stdout
        on_screen = self._file.isatty()
        self._styled = on_screen and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._width = _PIPE_WIDTH
        if os.environ.get("COLUMNS", "").isdecimal():
            self._width = int(os.environ["COLUMNS"])
        elif on_screen:
            self._width = os.get_terminal_size(self._file.fileno()).columns or 80
        self._started = False

    @functools.cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._file, width=self._width, markup=False, emoji=False, highlight=False)

    def heading(self, text: str) -> None:
        if self._started:
            self.line()
        self.line(text, style="bold")

    def line(self, text: str = "", *, style: str | None = None, indent: int = 0) -> None:
        """`style` is a key of _STYLES."""
        text = plain(text)
        room = max(self._width - indent, 20)
        lines = [text]
        if len(text) > room:
            import textwrap

            hang = "   " if text[:1].isdigit() and text[1:3] == ". " else ""  # Under the text of a list item.
            lines = textwrap.wrap(
                text, room, break_long_words=False, break_on_hyphens=False, subsequent_indent=hang
            )
        for line in lines:
            self._write(" " * indent + line, style)

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
        """A column whose title starts with ">" is aligned right, and never wrapped."""
        titles = [plain(title.removeprefix(">")) for title in columns]
        right = [title.startswith(">") for title in columns]
        texts = [[f"{cell:,}" if isinstance(cell, int) else plain(str(cell)) for cell in row] for row in rows]
        texts = [row + [""] * (len(titles) - len(row)) for row in texts]
        titled = any(titles)
        if titled:
            texts.insert(0, titles)
        widths = [max(map(_cells, column)) for column in zip(*texts, strict=True)]
        if sum(widths) + 2 * (len(widths) - 1) + indent <= self._width:
            lines = ["  ".join(map(_padded, row, widths, right)) for row in texts]
        else:
            lines = self._wrapped(texts, right, max(self._width - indent, 20))
        for number, line in enumerate(lines):
            self._write(" " * indent + line, "dim" if titled and not number else None)

    def ranking(
        self,
        title: str,
        columns: Sequence[str],
        rows: Sequence[Row],
        cells: Callable[[Row], Sequence[object]],
        limit: int | None,
    ) -> None:
        """The first `limit` rows, if any, under a heading that says how many there are."""
        if rows:
            shown = rows[:limit]
            self.heading(title + (f", {len(shown):,} of {len(rows):,}" if len(shown) < len(rows) else ""))
            self.table(columns, map(cells, shown), indent=2)

    def _wrapped(self, texts: list[list[str]], right: list[bool], width: int) -> list[str]:
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False, show_header=False)
        for is_number in right:
            table.add_column(justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
        for row in texts:
            table.add_row(*map(Text, row))
        lines = self.console.render_lines(table, self.console.options.update_width(width), pad=False)
        return ["".join(segment.text for segment in line) for line in lines]

    def _write(self, line: str, style: str | None) -> None:
        self._started = True
        line = line.rstrip()
        if style and self._styled:
            line = f"\x1b[{';'.join(_STYLES.get(word, '0') for word in style.split())}m{line}\x1b[0m"
        encoding = self._file.encoding or "utf-8"
        self._file.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")

    def footer(self, *infos: "Info") -> None:
        """Say what is missing from the traces. Call it after the last scan."""
        for info in infos:
            self.caveats(info.lost, info.notes, prefix=f"{info.source}: " if len(infos) > 1 else "")

    def caveats(self, lost: Mapping[str, int], notes: Iterable[str], *, prefix: str = "") -> None:
        for number, sentence in enumerate(caveats(lost, notes)):
            if not number:
                self.line()
            self.line(prefix + sentence, style="yellow")
