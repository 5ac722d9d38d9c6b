"""How the events of docs/trace-format.md become records.

A decoder takes a JSON array of events that share `ph` and `cat`, so that msgspec does the looping.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct, defstruct, field
from msgspec.json import Decoder

from vmtrace.model.records import (
    Call,
    Collection,
    Compile,
    Culprit,
    Dump,
    Function,
    IcRecord,
    IcSample,
    Mark,
    Optimization,
    OutsideKind,
    Record,
    Site,
    Slice,
    Stats,
    Thread,
    TopLevelKind,
)
from vmtrace.readers.own_caches import cache_events
from vmtrace.readers.own_collections import collections

Args = TypeVar("Args")


class Event(Struct, Generic[Args], gc=False):
    ph: str
    name: str
    pid: int
    cat: str = ""
    tid: int = 0
    ts: float = 0.0
    dur: float = 0.0
    id: int | str | None = None
    args: Args | None = None


class Route(NamedTuple):
    """`decode` raises msgspec.DecodeError if any event is unfit; each is then tried alone."""

    kinds: tuple[type[Record], ...]
    decode: Callable[[bytes], Sequence[Record]]


class _DumpArgs(Struct, gc=False):
    kind: TopLevelKind | OutsideKind
    counters: Stats = field(name="runtime-call-stats")
    functions: Stats | None = field(name="function-stats", default=None)
    id: int | None = None
    wall_us: float = 0.0
    idle_us: float = 0.0
    breakdown: dict[str, float] | None = None
    culprits: dict[str, Culprit] | None = None
    request_id: str | None = None
    status: int | str | None = None
    handler: Site | None = None
    unfinished: bool = False
    args: dict[str, Any] | None = None
    queued: Culprit | None = None
    no_cpu_us: float | None = None


class _DumpEvent(Struct, Generic[Args], gc=False):
    name: str
    pid: int
    tid: int
    ts: float
    args: Args
    dur: float = 0.0


@functools.cache
def dump_decoder(without: frozenset[str]) -> Callable[[bytes], list[Dump]]:
    """Fields that are not wanted get a key that never occurs, so their values are skipped, not built."""
    unread = [(name, None, field(name=f"unread {name}", default=None)) for name in without]
    args = defstruct("DumpArgs", unread, bases=(_DumpArgs,), gc=False)
    decode = Decoder(list[_DumpEvent[args]]).decode  # type: ignore[valid-type]
    return lambda batch: _dumps(decode(batch))


def _dumps(events: list[_DumpEvent[_DumpArgs]]) -> list[Dump]:
    dumps = []
    for event in events:
        args = event.args
        if args.idle_us:
            args.counters["Idle"] = (1, args.idle_us)
        dumps.append(
            Dump(
                args.kind,
                event.name,
                event.pid,
                event.tid,
                event.ts,
                event.dur or args.wall_us,
                args.counters,
                args.id,
                args.functions,
                args.breakdown,
                args.culprits,
                args.request_id,
                args.status,
                args.handler,
                args.unfinished,
                args.args,
                args.queued,
                args.no_cpu_us,
            )
        )
    return dumps


class _FunctionArgs(Struct, gc=False):
    id: int
    name: str
    count: int
    calls: int
    self_us: float
    total_us: float
    file: str = ""
    line: int = 0
    recursive: int = 0
    startup_count: int = 0
    startup_self_us: float = 0.0
    callers: list[Call] = []


_function_events = Decoder(list[Event[_FunctionArgs]]).decode


def _functions(batch: bytes) -> list[Function]:
    return [
        Function(
            event.pid,
            args.id,
            args.name,
            args.file,
            args.line,
            args.count,
            args.calls,
            args.self_us,
            args.total_us,
            args.recursive,
            args.startup_count,
            args.startup_self_us,
            args.callers,
        )
        for event in _function_events(batch)
        if (args := event.args)
    ]


class _CompileArgs(Struct, gc=False):
    site: Site | None = None
    event: int | None = None
    within: str | None = None
    failed: bool = False
    repeat: bool = False
    indirect: bool = False


_compile_events = Decoder(list[Event[_CompileArgs]]).decode
_NO_DETAIL = _CompileArgs()


def _compiles(batch: bytes) -> list[Compile]:
    return [
        Compile(e.name, e.pid, e.tid, e.ts, e.dur, a.site, a.event, a.within, a.failed, a.repeat, a.indirect)
        for e in _compile_events(batch)
        if (a := e.args or _NO_DETAIL)
    ]


plain_events = Decoder(list[Event[dict[str, Any]]]).decode
_MARK_PHASES: dict[str, Literal["instant", "counter", "flow_start", "flow_end"]] = {
    "i": "instant",
    "C": "counter",
    "s": "flow_start",
    "f": "flow_end",
}


def _threads(batch: bytes) -> list[Thread]:
    return [
        Thread(e.pid, e.tid, str(e.args.get("name", "")))
        for e in plain_events(batch)
        if e.name == "thread_name" and e.args
    ]


def _slices(batch: bytes) -> list[Slice]:
    return [Slice(e.name, e.cat, e.pid, e.tid, e.ts, e.dur, False, e.args) for e in plain_events(batch)]


def _marks(batch: bytes) -> list[Mark]:
    return [
        Mark(_MARK_PHASES[e.ph], e.name, e.cat, e.pid, e.tid, e.ts, e.args, _number(e.id))
        for e in plain_events(batch)
    ]


def _number(identifier: int | str | None) -> int | None:
    if isinstance(identifier, str):
        try:
            return int(identifier, 0)
        except ValueError:
            return None
    return identifier


# By `ph` and `cat`. None stands for any other category.
ROUTES: dict[tuple[str, str | None], Route] = {
    ("M", "functions"): Route((Function,), _functions),
    ("M", "__metadata"): Route((Thread,), _threads),
    ("X", "gc"): Route((Collection,), collections),
    ("i", "ic_stats"): Route((IcRecord, IcSample, Optimization), cache_events),
    ("X", "compile"): Route((Compile,), _compiles),
    ("X", None): Route((Slice,), _slices),
    **{(phase, None): Route((Mark,), _marks) for phase in _MARK_PHASES},
}
