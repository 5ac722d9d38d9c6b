"""Add dumps up as they stream past, in memory that does not grow with their number."""

from collections.abc import Iterable
from typing import Any

from vmtrace.model.records import TOP_LEVEL_KINDS, Dump, Stats

MAX_NAMES = 10_000
OTHER = "(other)"
"""Stands for the events whose names came after MAX_NAMES others, and for an event's smaller functions."""

UNSUMMED = frozenset({"breakdown", "culprits", "request_id", "status", "handler", "args"})
"""The fields of a dump that a tally never reads."""

Sums = dict[str, list[Any]]
"""Name -> [count, self time]."""


def add_stats(sums: Sums, stats: Stats | Sums) -> None:
    for name, (count, self_us) in stats.items():
        if name in sums:
            row = sums[name]
            row[0] += count
            row[1] += self_us
        else:
            sums[name] = [count, self_us]


def split_label(label: str) -> tuple[str, str, int]:
    """Take apart `name (file:line)`, a key of an event's function stats. A builtin has only a name."""
    name, bracket, place = label.partition(" (")
    file, _, line = place.removesuffix(")").rpartition(":")
    return (name, file, int(line)) if bracket and line.isdecimal() else (label, "", 0)


class Bucket:
    """The sum of like dumps."""

    __slots__ = ("counters", "dumps", "first_us", "functions", "kind", "name", "pid", "tid", "wall_us")

    def __init__(self, first: Dump, name: str) -> None:
        self.kind = first.kind
        self.name = name
        self.pid = first.pid
        self.tid = first.tid
        self.first_us = first.start_us
        self.dumps = 0
        self.wall_us = 0.0
        self.counters: Sums = {}
        self.functions: Sums = {}

    @property
    def top_level(self) -> bool:
        return self.kind in TOP_LEVEL_KINDS

    def add(self, dump: Dump) -> None:
        self.dumps += 1
        self.wall_us += dump.wall_us
        add_stats(self.counters, dump.counters)
        if dump.functions:
            add_stats(self.functions, dump.functions)

    def absorb(self, other: "Bucket") -> None:
        self.dumps += other.dumps
        self.wall_us += other.wall_us
        add_stats(self.counters, other.counters)
        add_stats(self.functions, other.functions)


class Tally:
    """One bucket per process, kind and name. V8's threads are isolates or helpers, so they stay apart too."""

    def __init__(self, runtime: str) -> None:
        self.runtime = runtime
        self._by_thread = runtime != "cpython"
        self._buckets: dict[tuple[int, int, str, str], Bucket] = {}

    @property
    def buckets(self) -> Iterable[Bucket]:
        return self._buckets.values()

    def add(self, dump: Dump) -> None:
        key = (dump.pid, self._by_thread and dump.tid, dump.kind, dump.name)
        bucket = self._buckets.get(key)
        if bucket is None:
            if len(self._buckets) >= MAX_NAMES:
                key = (*key[:3], OTHER)
            bucket = self._buckets.get(key) or self._buckets.setdefault(key, Bucket(dump, key[3]))
        bucket.add(dump)

    def set_helpers_aside(self) -> None:
        """Call after the last dump of a serving trace. A server's master or its reloader is background."""
        # A helper can also `exec` the server, which keeps its pid.
        served = {bucket.pid for bucket in self.buckets if bucket.kind in ("startup", "request", "test")}
        helpers = {bucket.pid for bucket in self.buckets if bucket.kind == "script"} - served
        for bucket in self.buckets:
            if bucket.kind == "script" or bucket.pid in helpers:
                bucket.kind = "background"
