"""A trace is a source of records that can be scanned many times, so that it need not fit in memory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from msgspec import Struct

from vmtrace.model.records import Record

R = TypeVar("R", bound=Record)


class Process(Struct):
    pid: int
    name: str = ""
    version: str | None = None
    """Of CPython or V8."""
    free_threaded: bool = False
    start_us: float | None = None
    end_us: float | None = None
    root: str | None = None
    """The folder that holds the program's own code."""
    library_roots: list[str] = []


class Info(Struct):
    """What is known about a trace as a whole. A scan may add to `lost` and `notes`."""

    source: str
    runtime: Literal["cpython", "v8", "other"]
    categories: list[str] | None = None
    keep_slower_than_us: float | None = None
    processes: list[Process] = []
    lost: dict[str, int] = {}
    notes: list[str] = []
    """Sentences that every report on this trace shows."""
    serving: bool = False
    """Requests or tests ran, even if none was kept. A process that opened no span is then a mere helper."""


def merged_caveats(infos: Iterable[Info]) -> tuple[dict[str, int], list[str]]:
    """The `lost` and `notes` of several traces together."""
    lost: Counter[str] = Counter()
    notes: list[str] = []
    for info in infos:
        lost.update(info.lost)
        notes += info.notes
    return dict(lost), list(dict.fromkeys(notes))


class Trace(ABC):
    info: Info

    @abstractmethod
    def scan(self, *kinds: type[R]) -> Iterator[R]:
        """Yield every record of the given kinds, in one pass and in no particular order."""

    def skim(self, *kinds: type[R], without: frozenset[str]) -> Iterator[R]:
        """Like `scan`, but free to save time by leaving out the user's marks, and these fields of dumps."""
        return self.scan(*kinds)


class ListTrace(Trace):
    """A trace that is held in memory."""

    def __init__(self, info: Info, records: Sequence[Record]) -> None:
        self.info = info
        self._records = records

    def scan(self, *kinds: type[R]) -> Iterator[R]:
        return (record for record in self._records if isinstance(record, kinds))
