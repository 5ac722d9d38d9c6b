"""Advice that this run's figures support. Each rule stays silent unless there is real time to be won."""

from collections.abc import Callable, Iterator

import numpy as np

from vmtrace.analysis.gc.pauses import PHASE, STARTUP, Pauses, Rows, Stream, known_sum
from vmtrace.analysis.gc.results import Advice
from vmtrace.model.paths import Paths
from vmtrace.model.units import duration, size

NOTICEABLE_US = 20_000
NOTICEABLE_SHARE = 0.05
NOTICEABLE_PAUSE_US = 10_000
_MB = 1 << 20
_EXPLICIT = ("explicit", "testing", "Isolate::RequestGarbageCollection")


class _Evidence:
    """The pauses of one heap while its program was running."""

    def __init__(self, pauses: Pauses, stream: Stream, explicit: np.typing.NDArray[np.bool_]) -> None:
        self.pauses, self.stream = pauses, stream
        self.rows = stream.rows[pauses.running[stream.rows]]
        self.explicit, self.automatic = self.rows[explicit[self.rows]], self.rows[~explicit[self.rows]]
        self.majors = self.rows[pauses.major[self.rows]]
        self.start_us, self.end_us = pauses.running_span(stream)

    def us(self, rows: Rows) -> float:
        return float(self.pauses["pause"][rows].sum())

    def total(self, name: str, rows: Rows) -> float | None:
        return known_sum(self.pauses[name][rows])

    def costly(self, us: float, share: float = NOTICEABLE_SHARE) -> bool:
        return us >= max(NOTICEABLE_US, share * (self.end_us - self.start_us))

    def cost(self, us: float) -> str:
        return f"{duration(us)}, {us / max(self.end_us - self.start_us, us):.0%} of the run"

    def live(self, rows: Rows) -> np.typing.NDArray[np.float64]:
        """What each collection left alive: in objects where they are counted, or else in bytes."""
        live = self.pauses["examined"][rows] - self.pauses["collected"][rows]
        return self.pauses["heap_after"][rows] if np.isnan(live).any() else live


def _time_on_garbage(run: _Evidence) -> float:
    """Each pause is shared out over the objects that it examined or, if those are unknown, the new ones."""
    pause, collected, examined, allocated = (
        run.pauses[name][run.automatic] for name in ("pause", "collected", "examined", "allocated")
    )
    objects = np.where(np.isnan(examined), allocated, examined)
    return float(np.nansum(pause * collected / np.maximum(objects, np.maximum(collected, 1))))


def _thresholds(run: _Evidence) -> Iterator[Advice]:
    us, collected = run.us(run.automatic), run.total("collected", run.automatic)
    if not run.costly(us) or len(run.automatic) < 10 or collected is None:
        return
    allocated = run.total("allocated", run.automatic) or run.total("examined", run.automatic)
    if allocated is None:
        return
    garbage_us = _time_on_garbage(run)
    if run.costly(us - garbage_us) and garbage_us < us / 2:
        per_collection = allocated / len(run.automatic)
        threshold = int(max(50_000, round(per_collection * 10, -4)))
        yield Advice(
            "gc_threshold",
            f"{len(run.automatic):,} automatic collections took {run.cost(us)}, most of it on objects that "
            f"survived: they freed {collected:,.0f} of {allocated:,.0f} new objects. Collect less often. "
            "`vmtrace tune` measures which setting wins.",
            us - garbage_us,
            f"import gc\ngc.set_threshold({threshold:_}, 20, 100)",
        )
    if run.costly(garbage_us, 2 * NOTICEABLE_SHARE) and not any(_slow_callbacks(run)):
        yield Advice(
            "gc_cycles",
            f"Freeing {collected:,.0f} objects in reference cycles took about {run.cost(garbage_us)}. "
            "Without the cycles they would go at once, with no collection. "
            "Run these lines around the work to see their types.",
            garbage_us,
            "import collections, gc\ngc.set_debug(gc.DEBUG_SAVEALL)\n# ... the work ...\ngc.collect()\n"
            "print(collections.Counter(type(item) for item in gc.garbage).most_common(10))",
        )


def _freeze(run: _Evidence) -> Iterator[Advice]:
    pauses, majors = run.pauses, run.majors
    if pauses.incremental:  # There the whole heap is scanned by the step that marks.
        majors = run.rows[pauses.marking[run.rows] | (pauses["generation"][run.rows] == 2)]
    if not len(majors) or pauses["pause"][majors].max() < NOTICEABLE_PAUSE_US:
        return
    startup = run.stream.rows[pauses.period[run.stream.rows] == STARTUP]
    live = run.live(majors)
    if len(startup):
        share = pauses["heap_after"][startup[-1]] / max(float(pauses["heap_after"][majors].mean()), 1)
        when = "when start-up ended"
    elif len(majors) >= 3:  # A script marks no end of start-up, but a heap that has levelled off shows one.
        majors = majors[-3:]
        share = live[-3:].min() / max(live[-3:].max(), 1) if live[-3:].min() > 0.9 * live[-3:].max() else 0
        when = "at each of them"
    else:
        return
    if share >= 0.5:
        yield Advice(
            "gc_freeze",
            f"Full collections paused the program for up to {duration(pauses['pause'][majors].max())}, "
            f"and about {min(share, 1):.0%} of the heap that they scan was already there {when}. "
            "Freeze it once it is built, and later collections skip it.",
            run.us(majors) * min(float(share), 1),
            "import gc\ngc.collect()\ngc.freeze()  # After imports and loading, before the real work.",
        )


def _startup(run: _Evidence) -> Iterator[Advice]:
    rows = run.stream.rows[run.pauses.period[run.stream.rows] == STARTUP]
    us, collected, allocated = run.us(rows), run.total("collected", rows), run.total("allocated", rows)
    if us < 5 * NOTICEABLE_US or len(rows) < 10 or collected is None or collected >= (allocated or 0) / 4:
        return
    if us >= 2 * NOTICEABLE_SHARE * (run.start_us - (run.stream.start_us or 0)):
        yield Advice(
            "gc_startup",
            f"Start-up spent {duration(us)} in collections that freed only {collected:,.0f} "
            f"of {allocated:,.0f} new objects. Turn the collector off until start-up is over.",
            us,
            "import gc\ngc.disable()  # The program's first line.\n"
            "# ... imports and loading ...\ngc.freeze()\ngc.enable()",
        )


def _explicit_calls(run: _Evidence) -> Iterator[Advice]:
    us = run.us(run.explicit)
    if len(run.explicit) < 3 or not run.costly(us):
        return
    labels, place = np.unique(run.pauses.label[run.explicit], return_inverse=True)
    site = run.pauses.labels[labels[np.bincount(place, run.pauses["pause"][run.explicit]).argmax()]].site
    where = f", most of it from {Paths([run.stream.info]).describe(site)}" if site else ""
    python = run.stream.isolate is None
    yield Advice(
        "gc_explicit",
        f"{len(run.explicit):,} collections that the program asked for took {run.cost(us)}{where}.",
        us,
        "gc.collect(1)  # Recent garbage only. Or remove the call."
        if python
        else "// Remove the calls to gc().",
    )


def _slow_callbacks(run: _Evidence) -> Iterator[Advice]:
    for phase, what in (("finalizers", "Finalizers (__del__)"), ("weakref_callbacks", "Weakref callbacks")):
        us = run.total(PHASE + phase, run.rows) if phase in run.pauses.phases() else None
        if us and us >= max(NOTICEABLE_PAUSE_US, run.us(run.rows) / 4):
            yield Advice(
                f"gc_{phase}",
                f"{what} took {duration(us)} inside collections, while everything else waited. "
                "Release the resource yourself, before its owner becomes garbage.",
                us,
                "with contextlib.closing(resource):\n    ...",
            )


def _suspected_callbacks(run: _Evidence) -> Iterator[Advice]:
    """The collector itself spends well under a microsecond on an object."""
    pause, rows = run.pauses["pause"], run.rows
    slow = rows[(run.pauses["collected"][rows] > 0) & (pause[rows] > 2000 + 5 * run.pauses["examined"][rows])]
    us = run.us(slow)
    if not run.pauses.phases() and run.costly(us) and us > 0.8 * run.us(rows):
        yield Advice(
            "gc_slow_objects",
            f"Collections that examined few objects took {duration(us)}, which points to slow finalizers or "
            "weakref callbacks. Record the phases to find out.",
            us,
            "vmtrace run --enable gc_phases ...",
        )


def _growth(run: _Evidence) -> Iterator[Advice]:
    majors, heap = run.majors, run.pauses["heap_after"]
    if len(majors) < 4:
        return
    live, starts = run.live(majors), run.pauses["start"][majors]
    first, last = heap[majors[0]], heap[majors[-1]]
    steps = np.diff(live)
    to_the_end = starts[-1] >= (run.start_us + run.end_us) / 2
    steady = (steps > 0).mean() >= 0.9 and live[-1] > 1.05 * live[len(live) * 3 // 4 - 1]
    if steady and to_the_end and last >= max(1.5 * first, first + 32 * _MB):
        python = run.stream.isolate is None
        yield Advice(
            "gc_heap_growth",
            f"The heap only grows: from {size(first)} to {size(last)} over {len(majors):,} major "
            "collections. Unless the program means to keep all that, it leaks.",
            run.us(majors),
            "import tracemalloc\ntracemalloc.start()\n# ... the work ...\n"
            'print(*tracemalloc.take_snapshot().statistics("lineno")[:10], sep="\\n")'
            if python
            else "node --heapsnapshot-signal=SIGUSR2 app.js",
        )


def _semi_space(run: _Evidence) -> Iterator[Advice]:
    rows = run.automatic[~run.pauses.major[run.automatic]]
    us = run.us(rows)
    if len(rows) >= 8 and run.costly(us):
        yield Advice(
            "gc_semi_space",
            f"{len(rows):,} minor collections took {run.cost(us)}. A larger young generation needs fewer, "
            "and gives objects time to die, at the price of memory.",
            us,
            "node --min-semi-space-size=64 --max-semi-space-size=64 app.js",
        )


_Rule = Callable[[_Evidence], Iterator[Advice]]
_CPYTHON: list[_Rule] = [_thresholds, _freeze, _startup, _slow_callbacks, _suspected_callbacks]
_V8: list[_Rule] = [_semi_space]


def advise(pauses: Pauses) -> list[Advice]:
    """One piece of advice of each kind, from the heap where it matters most."""
    explicit = pauses.with_reason(*_EXPLICIT)
    found: list[Advice] = []
    for stream in pauses.streams:
        run = _Evidence(pauses, stream, explicit)
        for rule in (_explicit_calls, _growth, *(_CPYTHON if stream.isolate is None else _V8)):
            found += rule(run)
    worst: dict[str, Advice] = {}
    for advice in sorted(found, key=lambda advice: -advice.cost_us):
        worst.setdefault(advice.kind, advice)
    return list(worst.values())
