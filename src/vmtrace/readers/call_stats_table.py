"""The tables that `--runtime-call-stats` prints, one for each isolate, among the program's own output."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from vmtrace.model.groups import group_of
from vmtrace.model.records import Dump, Record, Stats, Thread
from vmtrace.model.trace import Info, ListTrace, Process, R, Trace
from vmtrace.readers import gc_log
from vmtrace.readers.chrome.summary import counter_breakdown
from vmtrace.readers.sources import Source, printed_text

GARBLED_ROWS = "garbled rows of call stats"
MISSING_CALLS = "calls that a table's Total has and its rows lack"
UNENDED_TABLES = "tables that end before their Total"
_HEADER = "Runtime Function/C++ Builtin"
_NAME_WIDTH = 50
_PERCENT = r"(?:\d{1,3}\.\d\d|-?nan|inf)%"
# A time or count that fills its ten columns touches what is before it.
_FIGURES = re.compile(
    rf"(?:(?<= )(\d{{1,12}}(?:\.\d\d)?)|(?<=[^\d ])(\d{{7,12}}\.\d\d))ms"
    rf" ++{_PERCENT} *+(\d{{1,18}}) ++{_PERCENT}\s*$"
)
_NAME = re.compile(r"[^\d\s]\S*")
_PIECE_OF_ROW = re.compile(rf"\dms +{_PERCENT}|{_PERCENT} +\d|\d +{_PERCENT}\s*$")
_CPYTHON_COUNTERS = ("Python_Execution", "Compile_Source", "Compile_Unmarshal")


class _Row(Struct):
    name: str
    count: int
    us: float
    words_before: int
    """Those of a container's or a journal's prefix, which all rows share, or of some other output."""


def read(source: Source) -> Trace | None:
    """Open the standard output of a program. It may hold tables, GC lines or both."""
    collections = gc_log.read(source)
    if not any(b"%" in block for block in source.blocks()):
        return collections
    tables = _Tables(source.lost)
    for number, line in enumerate(source.lines()):
        if "%" in line or _HEADER in line:
            tables.take(printed_text(line), is_first=number == 0)
    records = tables.finish()
    if not records:
        if collections is None and not tables.seen:
            return None
        return collections or ListTrace(Info(source.name, "v8", lost=source.lost), [])
    info = (
        collections.info if collections else Info(source.name, "v8", processes=[Process(0)], lost=source.lost)
    )
    if tables.is_cpython:
        info.runtime = "cpython"
    info.notes += tables.notes
    return _Both(info, records, collections)


class _Both(ListTrace):
    def __init__(self, info: Info, records: list[Record], collections: Trace | None) -> None:
        super().__init__(info, records)
        self._collections = collections

    def scan(self, *kinds: type[R]) -> Iterator[R]:
        yield from super().scan(*kinds)
        if self._collections:
            yield from self._collections.scan(*kinds)


class _Tables:
    """Isolates that exit together print into each other. Tables that overlap so are read as one."""

    def __init__(self, lost: dict[str, int]) -> None:
        self.seen = False
        self.is_cpython = False
        self.notes: list[str] = []
        self._lost = lost
        self._records: list[Record] = []
        self._tables = 0
        self._headers = 0
        self._rows: list[_Row] = []
        self._totals: list[_Row] = []
        self._garbled = 0

    def take(self, line: str, *, is_first: bool) -> None:
        if _HEADER in line:
            if not self._headers and not self._totals:
                self._rows, self._garbled = [], 0  # Whatever looked like rows belonged to no table.
            self.seen = True
            self._headers += line.count(_HEADER)
        figures = _FIGURES.search(line)
        before = line[: figures.start()].rstrip() if figures else ""
        words = before.split()
        # Names are aligned right, so one that starts the file and is short has lost its beginning.
        is_cut = is_first and len(words) == 1 and before == words[0] and len(before) < _NAME_WIDTH
        if not figures or not words or not _NAME.fullmatch(words[-1]) or is_cut:
            self._garbled += bool(_PIECE_OF_ROW.search(line))
            return
        row = _Row(words[-1], int(figures[3]), round(float(figures[1] or figures[2]) * 1000), len(words) - 1)
        if row.name != "Total":
            self._rows.append(row)
            return
        self.seen = True
        self._totals.append(row)
        if len(self._totals) >= self._headers:
            self._close()

    def finish(self) -> list[Record]:
        if self._headers:
            self._count(UNENDED_TABLES, self._headers - len(self._totals))
            self._close()
        return self._records

    def _close(self) -> None:
        rows, printed_calls = self._rows, sum(total.count for total in self._totals)
        complete = len(self._totals) >= self._headers
        if rows and (not complete or sum(row.count for row in rows) != printed_calls):
            # Nothing vouches for a row with other text before it: its figures may be another row's.
            usual = Counter(row.words_before for row in rows).most_common(1)[0][0]
            rows = [row for row in rows if row.words_before == usual]
        missing = printed_calls - sum(row.count for row in rows)
        if missing or not complete:
            self._count(GARBLED_ROWS, self._garbled + len(self._rows) - len(rows))
        if complete:
            self._count(
                MISSING_CALLS if missing > 0 else "calls in a table's rows that its Total lacks", abs(missing)
            )
        if len(self._totals) > 1:
            self.notes.append(
                f"{len(self._totals)} isolates printed their tables at once, so they are read as one."
            )
        printed_us, rows_us = sum(total.us for total in self._totals), sum(row.us for row in rows)
        if not missing and printed_us - rows_us > max(printed_us / 100, 1000):
            self.notes.append(
                f"V8 rounds each row, so they add up to {rows_us / 1000:g} ms "
                f"of its Total of {printed_us / 1000:g} ms."
            )
        if rows:
            self._add_dumps(rows)
        self._headers, self._rows, self._totals, self._garbled = 0, [], [], 0

    def _add_dumps(self, rows: list[_Row]) -> None:
        """V8 merges the counters of its background threads into the table. Their names tell them apart."""
        self._tables += 1
        self.is_cpython |= any(row.name in _CPYTHON_COUNTERS for row in rows)
        main: Stats = {}
        background: Stats = {}
        for row in rows:
            is_background = not self.is_cpython and group_of(row.name, "v8").endswith("Background")
            counters = background if is_background else main
            count, us = counters.get(row.name, (0, 0.0))
            counters[row.name] = (count + row.count, us + row.us)
        name, tid = f"table {self._tables}", self._tables
        dump = Dump("script", name, 0, tid, 0.0, sum(us for _, us in main.values()), main, id=tid)
        if not self.is_cpython:
            dump.breakdown = counter_breakdown(main, dump.wall_us)
        self._records += [Thread(0, tid, name), dump]
        if background:
            wall_us = sum(us for _, us in background.values())
            self._records.append(Dump("background", name, 0, tid, 0.0, wall_us, background, id=tid))

    def _count(self, reason: str, number: int) -> None:
        if number:
            self._lost[reason] = self._lost.get(reason, 0) + number
