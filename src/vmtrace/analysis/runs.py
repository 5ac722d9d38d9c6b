"""One run, boiled down to the rows that are compared with other runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from vmtrace.analysis.identity import KnownFiles
from vmtrace.analysis.statistics import Estimate
from vmtrace.analysis.tally import MAX_NAMES, OTHER, UNSUMMED, Bucket, Sums, Tally, add_stats, split_label
from vmtrace.model.groups import WAIT, group_of, mostly_waits
from vmtrace.model.paths import Paths
from vmtrace.model.records import Collection, Dump, Function, SliceTotal
from vmtrace.model.trace import Trace

MANY_EVENTS = 20
SLICES, PAUSES = "the self times of trace events", "GC pauses"
_MAX_BATCHES = 20
# Waits that say how long the process sat there, or that repeat another event's time.
_NOT_COMPARED = ("Idle", "Nested")

RowKind = Literal["total", "group", "counter", "function", "route"]


class Key(NamedTuple):
    kind: RowKind
    name: str
    group: str
    file: str = ""
    startup: bool = False


TOTAL = Key("total", "Total", "Total")


def _with_sums(key: Key, count: float, us: float) -> Iterator[tuple[Key, float, float]]:
    """A row's figures, and what they add to the rows that sum it."""
    yield key, count, us
    if key.kind == "counter":
        yield Key("group", key.group, key.group), count, us
        if key.group != WAIT:
            yield TOTAL, 0, us


class _Batches:
    """Like events, summed in stretches of equal length.

    Neighbours share the machine's mood, so stretches tell the noise better than single events do.
    """

    def __init__(self) -> None:
        self.size = 1
        self.batches: list[Bucket] = []

    def add(self, dump: Dump) -> None:
        if not self.batches or self.batches[-1].dumps == self.size:
            if len(self.batches) == _MAX_BATCHES:
                for first, second in zip(self.batches[::2], self.batches[1::2], strict=True):
                    first.absorb(second)
                self.batches = self.batches[::2]
                self.size *= 2
            self.batches.append(Bucket(dump, dump.name))
        self.batches[-1].add(dump)


class Run:
    """`rows` holds [count, time]. A route's time is the mean wall time of its events."""

    def __init__(self, trace: Trace, files: KnownFiles, *, with_noise: bool) -> None:
        self.info = trace.info
        self.rows: dict[Key, list[float]] = defaultdict(lambda: [0, 0.0])
        self.lines: dict[Key, int] = {}
        self._paths = Paths([trace.info])
        tally = Tally(trace.info.runtime)
        functions: list[Function] = []
        like: dict[str, _Batches] = defaultdict(_Batches)
        unread = UNSUMMED | (set() if with_noise else {"functions"})
        self.stand_ins: dict[str, list[tuple[Key, float, float]]] = defaultdict(list)
        """What else can be compared, if some run has no counters."""
        others = () if trace.info.runtime == "cpython" else (SliceTotal, Collection)
        for record in trace.skim(Dump, Function, *others, without=unread):
            if isinstance(record, Dump):
                tally.add(record)
                if (
                    with_noise
                    and self._is_route(record.kind)
                    and (record.name in like or len(like) < MAX_NAMES)
                ):
                    like[record.name].add(record)
            elif isinstance(record, Function) and not mostly_waits(record.name, record.file):
                functions.append(replace(record, file=self._paths.short(record.file), callers=[]))
            elif isinstance(record, SliceTotal) and record.self_us is not None:
                key = Key("counter", record.name, record.group)
                self.stand_ins[SLICES].append((key, record.count, record.self_us))
            elif isinstance(record, Collection):
                self.stand_ins[PAUSES].append((Key("counter", record.name, "GC"), 1, record.pause_us))
        if trace.info.serving:
            tally.set_helpers_aside()
        kinds = {bucket.kind for bucket in tally.buckets}
        self.has_startup = "startup" in kinds
        self.has_all_events = "dropped" not in kinds and not trace.info.keep_slower_than_us
        self.requests = sum(bucket.dumps for bucket in tally.buckets if bucket.kind == "request")
        self._add_functions(functions, files)
        self._add_buckets(tally)
        self.noise = self._noise(like)
        """For rows that are mostly inside many like events, the relative error of this run's figure."""

    @property
    def has_counters(self) -> bool:
        return TOTAL in self.rows or TOTAL._replace(startup=True) in self.rows

    def figure(self, key: Key, column: int) -> float:
        return self.rows[key][column] if key in self.rows else 0.0

    def size(self, key: Key) -> float:
        """The row's time over the whole run."""
        return self.figure(key, 1) * (self.figure(key, 0) if key.kind == "route" else 1)

    def use_stand_in(self, basis: str) -> None:
        for key in [key for key in self.rows if key.kind != "route"]:
            del self.rows[key]
            self.noise.pop(key, None)
        for key, count, us in self.stand_ins[basis]:
            for row in _with_sums(key, count, us):
                self._add(*row)

    def merge_startup(self) -> None:
        for key in [key for key in self.rows if key.startup]:
            self._add(key._replace(startup=False), *self.rows.pop(key))

    def scale(self, factor: float, one_off: set[Key]) -> None:
        """As if the run had served `factor` times as many requests, with the same `one_off` work."""
        for key, (count, us) in [(key, tuple(row)) for key, row in self.rows.items()]:
            if key.kind in ("counter", "function") and not key.startup and key not in one_off:
                for row in _with_sums(key, count * (factor - 1), us * (factor - 1)):
                    self._add(*row)

    def _is_route(self, kind: str) -> bool:
        return kind == "request" or (kind in ("span", "test") and self.info.runtime == "cpython")

    def _add(self, key: Key, count: float, us: float) -> None:
        if count or us:
            row = self.rows[key]
            row[0] += count
            row[1] += us

    def _add_functions(self, functions: list[Function], files: KnownFiles) -> None:
        names: dict[str, set[str]] = defaultdict(set)
        for function in functions:
            names[function.file].add(function.name)
        self._files = files.learn(names)
        for f in functions:
            key = Key("function", f.name, "Python", self._files[f.file])
            self.lines[key] = min(f.line, self.lines.get(key, f.line))
            self._add(key, f.count - f.startup_count, round(f.self_us - f.startup_self_us, 3))
            self._add(key._replace(startup=True), f.startup_count, f.startup_self_us)

    def _add_buckets(self, tally: Tally) -> None:
        routes: Sums = {}
        for bucket in tally.buckets:
            for key, count, us in self._counter_rows(bucket.counters):
                self._add(key._replace(startup=True) if bucket.kind == "startup" else key, count, us)
            if self._is_route(bucket.kind) and bucket.name != OTHER:
                add_stats(routes, {bucket.name: (bucket.dumps, bucket.wall_us)})
        for name, (count, wall_us) in routes.items():
            self._add(Key("route", name, "Route"), count, wall_us / count)

    def _counter_rows(self, counters: Sums) -> Iterator[tuple[Key, float, float]]:
        for name, (count, us) in counters.items():
            group = group_of(name, self.info.runtime)
            if group != WAIT or name not in _NOT_COMPARED:
                yield from _with_sums(Key("counter", name, group), count, us)

    def _batch_rows(self, batch: Bucket) -> Iterator[tuple[Key, float]]:
        yield Key("route", batch.name, "Route"), batch.wall_us
        yield from ((key, us) for key, _, us in self._counter_rows(batch.counters))
        for label, (_, us) in batch.functions.items():
            name, file, _ = split_label(label)
            yield Key("function", name, "Python", self._files.get(self._paths.short(file), file)), us

    def _noise(self, like: dict[str, _Batches]) -> dict[Key, Estimate]:
        parts: dict[Key, list[Estimate]] = defaultdict(list)
        for route in like.values():
            events = sum(batch.dumps for batch in route.batches)
            whole = [batch for batch in route.batches if batch.dumps == route.size]
            samples: dict[Key, list[float]] = {}
            for number, batch in enumerate(whole if events >= MANY_EVENTS else ()):
                for key, us in self._batch_rows(batch):
                    samples.setdefault(key, [0.0] * len(whole))[number] += us
            for key, values in samples.items():
                if sum(map(bool, values)) >= 3:  # What happened once or twice shows no spread of its own.
                    parts[key].append(
                        Estimate.mean_of(values).times((1 if key.kind == "route" else events) / route.size)
                    )
        sums = {key: Estimate.sum_of(estimates) for key, estimates in parts.items()}
        return {
            key: inside.times(1 / inside.value)
            for key, inside in sums.items()
            if key in self.rows and inside.value >= 0.5 * self.rows[key][1] > 0
        }
