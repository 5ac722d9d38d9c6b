"""Known ways to waste time, each with evidence, cost and fix. The thresholds keep a healthy program quiet."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct, ValidationError, convert

from vmtrace.analysis.tally import Tally
from vmtrace.model.paths import Paths
from vmtrace.model.records import Compile, Mark, Site
from vmtrace.model.units import counted, duration

OWN_IMPORT_US = 2_000
LIBRARY_IMPORT_US = 100_000  # Frameworks load parts of themselves on the first request.
REPEATS = 10
REGEX_CACHE_SIZE = 512
UNCACHED_MODULES, UNCACHED_US, LARGE_UNCACHED_US = 5, 10_000, 50_000
BLOCKING_US, COMPUTING_US = 20_000, 50_000
_EXAMPLES = 5
_ENOUGH_EVENTS = 10_000


class Finding(Struct, frozen=True):
    kind: str
    message: str
    cost_us: float
    fix: str
    evidence: list[str]
    """The largest examples, each with its line of source."""


class _LoopBlock(Struct):
    blocking_us: float = 0.0
    python_us: float = 0.0
    what: str | None = None
    site: Site | None = None
    event: int | None = None


class _Cost:
    __slots__ = ("count", "events", "indirect", "last_us", "longest_us", "us")

    def __init__(self) -> None:
        self.count = 0
        self.indirect = False
        self.us = self.longest_us = 0.0
        self.last_us = float("-inf")
        self.events: set[int] = set()

    def add(self, us: float, count: int = 1) -> None:
        self.count += count
        self.us += us


_Key = tuple[int, str, Site | None]
"""A process, what it did, and where."""
_Costs = dict[tuple[str, Site | None], _Cost]


class Evidence:
    """Takes each trace's records, then its tally; processes are judged one by one and their costs added."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._seen: dict[str, dict[_Key, _Cost]] = defaultdict(lambda: defaultdict(_Cost))
        self._guilty: dict[str, _Costs] = defaultdict(lambda: defaultdict(_Cost))
        self._cached: set[tuple[int, str]] = set()
        self._first_event: dict[str, str] = {}

    def add_compile(self, record: Compile) -> None:
        name, within, site = record.name, record.within, record.site
        if name == "Regex_Compile":
            if record.repeat:
                self._seen["recompiled"][record.pid, name, site].add(record.wall_us)
            elif record.event is not None and within is None:
                self._seen["new_patterns"][record.pid, name, site].add(record.wall_us)
        elif within is not None:
            if name == "Compile_Source" and within.startswith("Import:"):
                # A module is compiled before it runs. Any later compile is the module's own doing.
                first = self._seen["from_source"][record.pid, within, None]
                if not first.count or record.start_us < first.last_us:
                    first.count, first.us, first.last_us = 1, record.wall_us, record.start_us
            elif name == "Compile_Unmarshal":
                self._cached.add((record.pid, within))
        elif record.event is not None:
            kind = ("failed" if record.failed else "import") if name.startswith("Import:") else "generated"
            cost = self._seen[kind][record.pid, name, site]
            cost.add(record.wall_us)
            cost.indirect = record.indirect
            if len(cost.events) < _ENOUGH_EVENTS:
                cost.events.add(record.event)

    def add_mark(self, mark: Mark) -> None:
        if mark.name != "LoopBlocked" or mark.category != "runtime_stats":
            return
        try:
            record = convert(mark.args, _LoopBlock)
        except ValidationError:
            return
        blocking = record.blocking_us >= record.python_us
        us = record.blocking_us + record.python_us
        if us < (BLOCKING_US if blocking else COMPUTING_US):
            return
        what = (record.what or "a blocking call") if blocking else "Python code"
        # Outside events, a loop that computes holds nobody up until it has begun to serve.
        certain = record.event is not None or (blocking and record.what is not None)
        cost = self._seen["loop" if certain else "idle_loop"][mark.pid, what, record.site]
        cost.add(us)
        cost.longest_us = max(cost.longest_us, us)
        cost.last_us = max(cost.last_us, mark.time_us)

    def end_trace(self, tally: Tally) -> None:
        """Judge what was seen. Tests, and a lone span around a whole program, may import and compile."""
        spans: Counter[int] = Counter()
        for bucket in tally.buckets:
            spans[bucket.pid] += bucket.dumps * (bucket.kind == "span")
        served: Counter[int] = Counter()
        first_us: dict[int, float] = {}
        imported: set[tuple[int, str]] = set()
        for bucket in tally.buckets:
            pid = bucket.pid
            serving = bucket.kind == "request" or (bucket.kind == "span" and spans[pid] > 1)
            if serving:
                served[pid] += bucket.dumps
                first_us[pid] = min(bucket.first_us, first_us.get(pid, bucket.first_us))
            if serving or bucket.kind == "background":
                for name in bucket.counters:
                    imported.add((pid, name))
                    if serving:
                        self._first_event.setdefault(name, bucket.name)
        for kind, costs in self._seen.items():
            for (pid, what, site), cost in costs.items():
                if kind in ("import", "failed") and not (served[pid] and (pid, what) in imported):
                    continue
                if kind == "idle_loop" and cost.last_us < first_us.get(pid, float("inf")):
                    continue
                if self._is_guilty(kind, (pid, what, site), cost, served[pid]):
                    total = self._guilty[kind.removeprefix("idle_")][what, site]
                    total.add(cost.us, cost.count)
                    total.longest_us = max(total.longest_us, cost.longest_us)
        self._seen.clear()
        self._cached.clear()

    def _is_guilty(self, kind: str, key: _Key, cost: _Cost, served: int) -> bool:
        pid, what, site = key
        if kind == "import":
            own = site is not None and not cost.indirect and not self._paths.is_library(site.file)
            return cost.us >= (OWN_IMPORT_US if own else LIBRARY_IMPORT_US)
        if kind in ("failed", "generated"):
            is_library = site is not None and self._paths.is_library(site.file)
            if what == "Class_Create" and is_library and cost.count < 2 * len(cost.events):
                return False  # Django makes one exception class per request, which its users cannot change.
            # Templates and the like are compiled once each, in the first few events that use them.
            events = len(cost.events)
            often = events >= min(max(REPEATS, served / 100), _ENOUGH_EVENTS)
            return served > 0 and (often or events >= max(3, served * 0.8))
        if kind == "new_patterns":
            return served > 0 and cost.count > REGEX_CACHE_SIZE
        # A module that came from a .pyc may still call compile() as it runs.
        return kind != "from_source" or (pid, what) not in self._cached

    def findings(self) -> list[Finding]:
        found = [*self._imports(), *self._regexes(), *self._generated(), *self._uncached(), *self._loop()]
        return sorted(found, key=lambda finding: -finding.cost_us)

    def _imports(self) -> Iterator[Finding]:
        def example(what: str, site: Site | None, cost: _Cost) -> str:
            event = self._first_event.get(what)
            return f"{what.removeprefix('Import:')}{self._at(site)}" + (f" during {event}" if event else "")

        if costs := self._guilty["import"]:
            yield _finding(
                "import_during_request",
                f"Requests waited for {counted(len({what for what, _ in costs}), 'module')} to load",
                "Import at the top of the file, or once at start-up, so that no request pays for it.",
                ((example(*key, cost), cost) for key, cost in costs.items()),
            )
        if costs := self._guilty["failed"]:
            yield _finding(
                "failed_import_per_request",
                f"Requests tried {counted(_count(costs), 'import')} that failed",
                "Python searches again each time. Try the import once, at the top of the file.",
                ((example(*key, cost), cost) for key, cost in costs.items()),
            )

    def _regexes(self) -> Iterator[Finding]:
        for kind, text, fix in (
            (
                "recompiled",
                "Regular expressions fell out of the cache and were compiled again at least {:,} times",
                f"The re module caches {REGEX_CACHE_SIZE} patterns. Compile each one once, and keep it.",
            ),
            (
                "new_patterns",
                "Requests compiled {:,} different regular expressions, more than the cache holds",
                "Keep changing values out of the pattern: capture them, and compare afterwards.",
            ),
        ):
            costs = self._guilty[kind]
            if _count(costs) >= 5 * REPEATS:
                examples = ((self._in(site), cost) for (_, site), cost in costs.items())
                yield _finding("regex_cache_thrash", text.format(_count(costs)), fix, examples)
                return

    def _generated(self) -> Iterator[Finding]:
        costs = self._guilty["generated"]
        classes = {key: cost for key, cost in costs.items() if key[0] == "Class_Create"}
        code = {key: cost for key, cost in costs.items() if key not in classes}
        if classes:
            yield _finding(
                "class_per_request",
                f"Requests created {counted(_count(classes), 'class', 'classes')}",
                "Define the class once, at module level. Each new one also resets the inline caches "
                "that see it, and only a collection frees it.",
                ((self._in(site), cost) for (_, site), cost in classes.items()),
            )
        if code:
            yield _finding(
                "code_per_request",
                f"Requests generated and compiled code {counted(_count(code), 'time')}",
                "Build each namedtuple, dataclass or template once and keep it. For eval() and exec(), "
                "keep the result of compile().",
                ((self._in(site), cost) for (_, site), cost in code.items()),
            )

    def _uncached(self) -> Iterator[Finding]:
        costs = self._guilty["from_source"]
        if sum(cost.us for cost in costs.values()) >= (
            UNCACHED_US if len(costs) >= UNCACHED_MODULES else LARGE_UNCACHED_US
        ):
            yield _finding(
                "missing_pyc",
                f"{counted(len(costs), 'module')} had no usable .pyc file, and had to be compiled",
                "If the next run shows this too, run `python -m compileall` when you build or deploy "
                "(with uv, install with --compile-bytecode), and leave PYTHONDONTWRITEBYTECODE unset.",
                ((what.removeprefix("Import:"), cost) for (what, _), cost in costs.items()),
            )

    def _loop(self) -> Iterator[Finding]:
        if costs := self._guilty["loop"]:
            times = "once, for" if _count(costs) == 1 else f"{_count(costs):,} times, for up to"
            longest_us = max(cost.longest_us for cost in costs.values())
            yield _finding(
                "blocked_event_loop",
                f"The event loop was blocked {times} {duration(longest_us)}",
                "Every other task waits meanwhile. Await an async version of the call, or move it off "
                "the loop with asyncio.to_thread(), or to a process pool if it computes.",
                ((f"{what}{self._at(site)}", cost) for (what, site), cost in costs.items()),
            )

    def _in(self, site: Site | None) -> str:
        return self._at(site).lstrip() or "in library code"

    def _at(self, site: Site | None) -> str:
        return f" in {self._paths.describe(site)}" if site else ""


def _count(costs: _Costs) -> int:
    return sum(cost.count for cost in costs.values())


def _finding(kind: str, headline: str, fix: str, examples: Iterable[tuple[str, _Cost]]) -> Finding:
    ordered = sorted(examples, key=lambda example: -example[1].us)
    evidence = [
        f"{text}: {duration(cost.us)}" + (f", {cost.count:,} times" if cost.count > 1 else "")
        for text, cost in ordered[:_EXAMPLES]
        if cost.us >= ordered[0][1].us / 100
    ]
    first = ordered[0][0]
    joint = ", chiefly" if len(ordered) > 1 else "," if first.startswith("in ") else ":"
    message = f"{headline}{joint} {first}."
    return Finding(kind, message, round(sum(cost.us for _, cost in ordered), 3), fix, evidence)
