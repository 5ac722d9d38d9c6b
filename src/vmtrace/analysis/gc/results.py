"""The result of the GC analysis. None means that the input does not say."""

from typing import Literal

from msgspec import Struct

from vmtrace.model.records import Site

Period = Literal["startup", "running", "shutdown"]


class Distribution(Struct, frozen=True):
    count: int
    total: float
    min: float
    mean: float
    p50: float
    p90: float
    p99: float
    max: float


class Bucket(Struct, frozen=True):
    """Values from `low` up to, but not including, `high`."""

    low: float
    high: float
    count: int
    total: float


class Generation(Struct, frozen=True):
    period: Period
    name: str
    major: bool
    pause_us: Distribution
    collected: int | None
    survival: float | None
    """The share of the examined objects that were alive. For V8, of the young generation's bytes."""


class Cause(Struct, frozen=True):
    reason: str | None
    site: Site | None
    count: int
    pause_us: float


class Victim(Struct, frozen=True):
    name: str
    request_id: str | None
    wall_us: float


class LongPause(Struct, frozen=True):
    source: str
    pid: int
    tid: int
    start_us: float
    pause_us: float
    name: str
    reason: str | None
    site: Site | None
    collected: int | None
    hit: list[Victim]
    """The first few top-level events that it held up."""
    hit_count: int


class Window(Struct, frozen=True):
    """The least share of any stretch this long that the program had to itself."""

    window_us: float
    utilization: float


class Heap(Struct, frozen=True):
    """One process, or one V8 isolate, while it was running."""

    source: str
    pid: int
    isolate: int | None
    collections: int
    pause_us: float
    wall_us: float
    first_bytes: float | None
    peak_bytes: float | None
    last_bytes: float | None
    allocated_per_s: float | None
    """In the report's `unit`."""


class Incremental(Struct, frozen=True):
    """One scope, over the cycles that ended."""

    scope: str
    total_us: float
    steps: int
    longest_us: float | None


class KeyStatistics(Struct, frozen=True):
    key: str
    values: Distribution
    histogram: list[Bucket]


class Advice(Struct, frozen=True):
    kind: str
    message: str
    cost_us: float
    fix: str


class GcReport(Struct, frozen=True):
    """Totals, generations, phases and keys cover the whole run; the rest omit start-up and shutdown."""

    collections: int
    minor: int
    major: int
    marking_steps: int
    pause_us: float
    max_pause_us: float
    collected: int | None
    promoted: float | None
    unit: Literal["objects", "bytes"] | None
    phases_us: dict[str, float]
    phases_approximate: bool
    generations: list[Generation]
    running_us: float
    running_pause_us: float
    fruitless: int | None
    """Collections that freed nothing."""
    fruitless_us: float | None
    histogram: list[Bucket]
    causes: list[Cause]
    longest: list[LongPause]
    utilization: list[Window]
    heaps: list[Heap]
    incremental: list[Incremental]
    keys: list[KeyStatistics]
    advice: list[Advice]
    lost: dict[str, int]
    notes: list[str]
