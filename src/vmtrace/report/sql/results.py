"""The rows of a query as a table, or streamed as CSV or JSON."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import msgspec

from vmtrace.model.trace import Info
from vmtrace.report.sql.database import Result, Row
from vmtrace.report.terminal import Terminal, inert

_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def print_table(result: Result, rows: Iterable[Row], terminal: Terminal) -> None:
    """A result that is too wide for the terminal is turned on its side, one block for each row."""
    texts = [[_for_people(cell) for cell in row] for row in rows]
    width = sum(max(map(len, column)) + 2 for column in zip(result.columns, *texts, strict=True)) - 2
    if width <= terminal.console.width:
        marks = (">" if is_number else "" for is_number in result.is_number)
        terminal.table([mark + name for mark, name in zip(marks, result.columns, strict=True)], texts)
    elif not texts:
        terminal.line(f"No rows. The columns are {', '.join(result.columns)}.")
    else:
        for number, row in enumerate(texts, 1):
            terminal.heading(f"Row {number}")
            terminal.table(["", ""], zip(result.columns, row, strict=True), indent=2)


def _for_people(value: object) -> str:
    if isinstance(value, float):  # Sums gather noise far below the nanosecond that times have.
        return f"{value:.3f}" if abs(value) >= 1 or not value else f"{value:.4g}"
    return "NULL" if value is None else _text(value)


def write_csv(result: Result, rows: Iterable[Row], file: BinaryIO) -> None:
    text_columns = [index for index, is_number in enumerate(result.is_number) if not is_number]
    text_file = io.TextIOWrapper(file, encoding="utf-8", newline="")
    try:
        writer = csv.writer(text_file, lineterminator="\n")
        writer.writerow(map(inert, result.columns))
        for row in rows:
            cells = list(row)
            for index in text_columns:
                cell = cells[index]
                if cell is not None:
                    cells[index] = inert(cell if type(cell) is str else _text(cell))
            writer.writerow(cells)
    finally:
        text_file.detach()


def write_json(
    result: Result,
    rows: Iterable[Row],
    infos: Sequence[Info],
    notes: Sequence[str],
    file: BinaryIO,
) -> None:
    columns = _distinct(result.columns)
    json_columns = [name for name, is_json in zip(columns, result.is_json, strict=True) if is_json]
    file.write(b'{"columns":%b,"rows":[' % _encode(columns))
    for number, row in enumerate(rows):
        cells = dict(zip(columns, row, strict=True))
        for name in json_columns:
            cells[name] = cells[name] and msgspec.Raw(cells[name])
        file.write((b",\n" if number else b"\n") + _encode(cells))
    lost = sum((Counter(info.lost) for info in infos), Counter[str]())
    all_notes = [*notes, *dict.fromkeys(note for info in infos for note in info.notes)]
    file.write(b'],"lost":%b,"notes":%b}\n' % (_encode(dict(lost)), _encode(all_notes)))


def _distinct(names: Iterable[str]) -> list[str]:
    """A join can give two columns one name, and an object would keep only the second."""
    distinct: list[str] = []
    for name in names:
        candidates = (name, *(f"{name}_{number}" for number in range(1, len(distinct) + 1)))
        distinct.append(next(candidate for candidate in candidates if candidate not in distinct))
    return distinct


def _text(value: object) -> str:
    return _encode(value).decode() if isinstance(value, dict | list | tuple | bool) else str(value)
