"""All that a trace says about one site, gathered from its transitions and samples."""

from collections.abc import Callable

from msgspec import Struct, structs

from vmtrace.model.records import IcRecord, IcSample, Receiver

MAX_HISTORY = 12
MAX_MAPS = 32
MAX_POLYMORPHISM = 4
STATE_NAMES = {
    "X": "no feedback",
    "0": "uninitialized",
    ".": "premonomorphic",
    "1": "monomorphic",
    "^": "recomputed",
    "P": "polymorphic",
    "N": "megamorphic",
    "D": "megamorphic",
    "G": "generic",
}


class Evidence(Struct, gc=False):
    first: IcRecord | IcSample
    records: int = 0
    history: str = ""
    """V8's one-character codes, without repeats."""
    maps: dict[str, None] = {}
    last_reason: str | None = None
    has_many_keys: bool = False
    active_ns: int = 0
    paced_ns: int = 0
    """The active time that came with a burst."""
    paced_executions: float = 0
    executions: int = 0
    misses: int = 0
    generic_executions: int = 0
    receivers: dict[tuple[object, ...], Receiver] = {}
    identities: dict[int, set[tuple[int, str | None]]] = {}
    """The distinct classes seen by each process. Several may have one name."""

    def add_record(self, record: IcRecord) -> None:
        self.records += 1
        for state in (record.old_state if not self.history else "", record.new_state):
            if not self.history.endswith(state):
                self.history += state
        if len(self.history) > MAX_HISTORY:
            self.history = "".join(dict.fromkeys(self.history[:-1])) + self.history[-1]
        if record.map and len(self.maps) < MAX_MAPS:
            self.maps[record.map] = None
        self.last_reason = record.reason or self.last_reason
        self.has_many_keys |= record.key != self.first.key

    def add_sample(self, sample: IcSample) -> None:
        self.active_ns += sample.active_ns
        if sample.window_ns > 0:
            # A burst ends after so many events, so pooling their times would favour the emptiest.
            self.paced_ns += sample.active_ns
            self.paced_executions += sample.executions * sample.active_ns / sample.window_ns
        self.executions += sample.executions
        self.misses += sample.misses
        self.generic_executions += sample.executions if sample.generic else 0
        for seen in sample.receivers:
            self.identities.setdefault(sample.pid, set()).add((seen.id, seen.right))
            key = (seen.name, seen.right, seen.file, seen.instance_type, seen.has_dict, seen.lookup)
            known = self.receivers.get(key)
            self.receivers[key] = seen if known is None else _merged(known, seen)

    @property
    def class_count(self) -> int:
        return max(map(len, self.identities.values()), default=0)

    @property
    def miss_share(self) -> float:
        return self.misses / self.executions if self.executions else 0.0

    @property
    def is_generic(self) -> bool:
        return 2 * self.generic_executions > self.executions if self.executions else "G" in self.history[-1:]

    @property
    def estimated_executions(self) -> int | None:
        """Each burst's pace, kept up for as long as the polls saw the site move. The mean for the rest."""
        if not self.executions:
            return None
        return max(self.executions, round(self.paced_executions * self.active_ns / max(self.paced_ns, 1)))

    @property
    def state(self) -> str:
        if self.class_count > 1:
            return "megamorphic" if self.class_count > MAX_POLYMORPHISM else "polymorphic"
        if self.is_generic:
            return "generic"
        # Closures and processes each have a cache for the same site, so the worst one speaks for it.
        worst = next((code for code in "NDP" if code in self.history), "1")
        return STATE_NAMES[worst]

    def share(self, test: Callable[[Receiver], object]) -> float:
        """The share of the sampled runs whose receiver passes a test."""
        return sum(r.count for r in self.receivers.values() if test(r)) / max(self.executions, 1)

    def commonest(self, test: Callable[[Receiver], object] = lambda _: True) -> Receiver | None:
        return max(filter(test, self.receivers.values()), key=lambda r: r.count, default=None)

    def shares(self) -> dict[str, float]:
        """Each class, or pair of operand classes, and its share of the samples. Largest first."""
        shares: dict[str, float] = {}
        for receiver in self.receivers.values():
            label = receiver.name if receiver.right is None else f"{receiver.name} with {receiver.right}"
            shares[label] = shares.get(label, 0.0) + receiver.count / max(self.executions, 1)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _merged(known: Receiver, seen: Receiver) -> Receiver:
    writes = [write for write in (known.write, seen.write) if write]
    return structs.replace(
        known,
        count=known.count + seen.count,
        from_getattr=known.from_getattr + seen.from_getattr,
        out_of_versions=known.out_of_versions or seen.out_of_versions,
        write=max(writes, key=lambda write: (write.ongoing, write.count), default=None),
    )
