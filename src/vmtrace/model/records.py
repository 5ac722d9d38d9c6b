"""The kinds of record in a trace. Times are microseconds; None means "this runtime cannot tell"."""

from typing import Any, Literal

from msgspec import Struct, field

Stats = dict[str, tuple[int, float]]
"""A table of name -> (count, self time)."""

TopLevelKind = Literal["span", "request", "test", "script"]
OutsideKind = Literal["startup", "outside", "background", "dropped"]
TOP_LEVEL_KINDS = frozenset({"span", "request", "test", "script"})


class Site(Struct, array_like=True, frozen=True, gc=False):
    """A line of source, and the function that holds it."""

    function: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})" if self.file else self.function


class Culprit(Struct, gc=False, omit_defaults=True):
    """The line, or the other work, that had the largest part in one cause of an event's wall time."""

    us: float = 0.0
    what: str | None = None
    site: Site | None = None
    event: int | None = None
    thread: int | None = None
    bound: bool = False


class Dump(Struct, gc=False):
    """A counter table. Top-level events carry one; so does each stretch of time outside them."""

    kind: TopLevelKind | OutsideKind
    name: str
    pid: int
    tid: int
    start_us: float
    wall_us: float
    counters: Stats
    id: int | None = None
    """Of a top-level event. On background work, the event that it was done for."""
    functions: Stats | None = None
    breakdown: dict[str, float] | None = None
    culprits: dict[str, Culprit] | None = None
    request_id: str | None = None
    status: int | str | None = None
    handler: Site | None = None
    unfinished: bool = False
    args: dict[str, Any] | None = None
    queued: Culprit | None = None
    """How long a request waited for its server before it began, and behind what."""
    no_cpu_us: float | None = None
    """The part of the cause `python` in which it was ready, with no CPU to run on."""

    @property
    def top_level(self) -> bool:
        return self.kind in TOP_LEVEL_KINDS


class Call(Struct, array_like=True, gc=False):
    """What one caller contributed to a function's totals."""

    caller: int
    count: int
    recursive: int
    self_us: float
    total_us: float


class Function(Struct, gc=False):
    """Whole-run totals of one function in one process. The `startup_` figures are part of the others."""

    pid: int
    id: int
    name: str
    file: str
    line: int
    count: int
    calls: int
    self_us: float
    total_us: float
    recursive: int = 0
    startup_count: int = 0
    startup_self_us: float = 0.0
    callers: list[Call] = []


MARKING_STEP = "GC_Marking"
"""Names a pause in which CPython's incremental collector only marked. It counts as no collection."""


class Collection(Struct, gc=False):
    """One garbage collection."""

    pid: int
    tid: int
    """The thread, or for a V8 log the isolate."""
    start_us: float
    pause_us: float
    major: bool
    name: str
    reason: str | None = None
    site: Site | None = None
    event: int | None = None
    values: dict[str, float] = {}
    """Every figure that the source gives, under the source's own key."""
    phases_us: dict[str, float] = {}


class Compile(Struct, gc=False):
    """One import, compile, unmarshal or regex compile. `wall_us` includes those nested in it."""

    name: str
    pid: int
    tid: int
    start_us: float
    wall_us: float
    site: Site | None = None
    event: int | None = None
    within: str | None = None
    """The counter of the import or compile that it is nested in."""
    failed: bool = False
    repeat: bool = False
    indirect: bool = False
    """An installed package made this import, and `site` only called that package."""


class Slice(Struct, gc=False):
    """Any other stretch of time: a nested span, a timer, a call, or another tool's event."""

    name: str
    category: str
    pid: int
    tid: int
    start_us: float
    wall_us: float
    overlaps: bool = False
    """It may overlap its neighbours without nesting, so it is an async event."""
    args: dict[str, Any] | None = None


class SliceTotal(Struct, gc=False):
    """The sum of one thread's like slices, in a trace that another tool wrote."""

    name: str
    group: str
    pid: int
    tid: int
    count: int
    self_us: float | None
    """None for async slices, which do not nest."""
    total_us: float
    background: bool = False


class Mark(Struct, gc=False):
    """A point in time: an instant, a sample of a counter track, or one end of a flow arrow."""

    phase: Literal["instant", "counter", "flow_start", "flow_end"]
    name: str
    category: str
    pid: int
    tid: int
    time_us: float
    args: dict[str, Any] | None = None
    id: int | None = None


class IcRecord(Struct, gc=False):
    """One transition of an inline cache. States are V8's one-character codes."""

    pid: int
    type: str
    old_state: str = ""
    new_state: str = ""
    function_name: str = ""
    script_name: str = ""
    offset: int | None = None
    line_num: int | None = None
    column_num: int | None = None
    key: str | None = None
    map: str | None = None
    dictionary_mode: bool | None = None
    own: int | None = None
    instance_type: str | None = None
    constructor: bool = False
    optimized: bool = False
    modifier: str | None = None
    reason: str | None = None
    end_column_num: int | None = None
    specialization: str | None = None
    """CPython's specialized instruction."""


class ClassWrite(Struct, gc=False):
    """The assignments from one line to one attribute of a class."""

    class_name: str = field(name="class")
    attribute: str
    site: Site
    count: int
    ongoing: bool = False


class Receiver(Struct, rename="camel", gc=False):
    """One sort of operand that a site saw. docs/trace-format.md explains the fields."""

    name: str
    id: int
    count: int
    right: str | None = None
    instance_type: str | None = None
    file: str | None = None
    has_dict: bool = field(name="dict", default=False)
    split: bool = False
    inline: bool = False
    own: int | None = None
    lookup: str | None = None
    has_getattr: bool = False
    from_getattr: int = 0
    out_of_versions: bool = False
    write: ClassWrite | None = None


class IcSample(Struct, rename="camel", gc=False):
    """How long one CPython site was seen missing, and what ran through it in one burst."""

    type: str
    function_name: str
    script_name: str
    offset: int
    pid: int = 0
    line_num: int | None = None
    column_num: int | None = None
    end_column_num: int | None = None
    key: str | None = None
    active_ns: int = 0
    window_ns: int = 0
    executions: int = 0
    misses: int = 0
    generic: bool = False
    receivers: list[Receiver] = []


class Optimization(Struct, gc=False):
    """Code was optimized or deoptimized. CPython's are counted, and only V8's are timed."""

    kind: Literal["optimize", "deoptimize"]
    name: str
    pid: int
    time_us: float
    count: int = 1
    wall_us: float | None = None
    site: Site | None = None
    reason: str | None = None


class Samples(Struct, gc=False):
    """How often V8's profiler found a function running, and how often anywhere on the stack."""

    pid: int
    site: Site
    own: int
    total: int


class Thread(Struct, gc=False):
    """The name of a thread, of a task's track or of an isolate."""

    pid: int
    tid: int
    name: str


Record = (
    Dump
    | Function
    | Collection
    | Compile
    | Slice
    | SliceTotal
    | Mark
    | IcRecord
    | IcSample
    | Optimization
    | Samples
    | Thread
)
