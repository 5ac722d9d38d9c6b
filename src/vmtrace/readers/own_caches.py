"""The events of the category `ic_stats` in vmtrace's own traces."""

from typing import Literal

from msgspec import Struct, field
from msgspec.json import Decoder

from vmtrace.model.records import IcRecord, IcSample, Optimization, Site
from vmtrace.readers.ic_stats import Entry, record_of

_KINDS: dict[str, Literal["optimize", "deoptimize"]] = {
    "Specialize": "optimize",
    "CreateExecutor": "optimize",
    "Despecialize": "deoptimize",
    "InvalidateClass": "deoptimize",
    "InvalidateExecutor": "deoptimize",
}


class _Batch(Struct, gc=False):
    data: list[Entry] = []


class _Args(Struct, gc=False):
    batch: _Batch = field(name="ic-stats", default_factory=_Batch)
    data: list[IcSample] = []
    site: Site | None = None
    count: int = 1
    reason: str | None = None
    class_name: str | None = field(name="class", default=None)
    attribute: str | None = None


class _Event(Struct, gc=False):
    name: str
    pid: int
    ts: float
    args: _Args


_events = Decoder(list[_Event], strict=False).decode  # V8's layout has 0 and 1 for flags.


def cache_events(batch: bytes) -> list[IcRecord | IcSample | Optimization]:
    records: list[IcRecord | IcSample | Optimization] = []
    for event in _events(batch):
        args = event.args
        records += [record_of(entry, event.pid) for entry in args.batch.data]
        for sample in args.data:
            sample.pid = event.pid
            records.append(sample)
        if kind := _KINDS.get(event.name):
            reason = f"{args.class_name}.{args.attribute} written" if args.class_name else args.reason
            records.append(
                Optimization(kind, event.name, event.pid, event.ts, args.count, site=args.site, reason=reason)
            )
    return records
