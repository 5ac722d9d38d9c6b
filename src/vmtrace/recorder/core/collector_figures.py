"""The figures that V8's GCTracer derives from a series of pauses. Times count from the start of recording."""

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import (
    ABSENT,
    FIGURE_ALLOCATED,
    FIGURE_COLLECTED,
    FIGURE_EXAMINED,
    FIGURE_HEAP_AFTER,
    FIGURE_PROMOTED,
    FIGURE_SURVIVED,
    FIGURE_UNCOLLECTABLE,
    RING_SAMPLES,
    SCOPES,
    GcPause,
    GcPauseRef,
    GcRingRef,
    GcScopeRef,
    GcTracer,
    GcTracerRef,
)
from cython.cimports.vmtrace.recorder.core.system import Literal, i64, memcpy, memset

from vmtrace.recorder.core.state import lock, state, unlock
from vmtrace.recorder.core.threads import thread_even_if_muted

gc_tracer = cython.declare(GcTracer)
SCOPE_NAMES = cython.declare(Literal[3], [b"mark", b"increment", b"finalize"])  # type: ignore[misc,type-arg,valid-type]


@cython.cfunc
def reset_tracer(tracer: GcTracerRef) -> cython.void:
    memset(tracer, 0, cython.sizeof(GcTracer))
    tracer.heap_bytes = ABSENT
    tracer.promotion_ratio = tracer.promotion_rate = tracer.survive_rate = ABSENT
    tracer.average_mu = tracer.current_mu = 1


@cython.cfunc
def reset_pause(pause: GcPauseRef, generation: i64) -> cython.void:
    memset(pause, 0, cython.sizeof(GcPause))
    memset(pause.figures, ABSENT, cython.sizeof(pause.figures))
    pause.generation = generation
    pause.major = generation == 2
    pause.counted = True
    pause.scope = ABSENT


@cython.cfunc
def add_to_ring(ring: GcRingRef, amount: cython.double, weight: cython.double) -> cython.void:
    ring.amounts[ring.count % RING_SAMPLES] = amount
    ring.weights[ring.count % RING_SAMPLES] = weight
    ring.count += 1


@cython.cfunc
def ring_ratio(ring: GcRingRef) -> cython.double:
    """The total amount over the total weight, which is not the mean of the samples' ratios."""
    amount: cython.double = 0
    weight: cython.double = 0
    index: cython.int
    for index in range(RING_SAMPLES):
        amount += ring.amounts[index]
        weight += ring.weights[index]
    return amount / weight if weight else ABSENT


@cython.cfunc
def ring_speed(ring: GcRingRef) -> cython.double:
    """In objects a millisecond, within V8's bounds."""
    per_ns: cython.double = ring_ratio(ring)
    return per_ns if per_ns == ABSENT else min(max(per_ns * 1e6, 1.0), 1073741824.0)


@cython.cfunc
def add_step(scope: GcScopeRef, ns: i64) -> cython.void:
    scope.total_ns += ns
    scope.steps += 1
    scope.longest_ns = max(scope.longest_ns, ns)


@cython.cfunc
def add_pause(tracer: GcTracerRef, pause: GcPauseRef) -> cython.void:
    """Also gives the pause its mutator time and the incremental scopes that it reports."""
    ns: i64 = pause.end_ns - pause.start_ns
    pause.mutator_ns = max(pause.start_ns - tracer.last_end_ns, 0)
    tracer.last_end_ns = pause.end_ns
    tracer.pause_ns += ns
    tracer.max_pause_ns = max(tracer.max_pause_ns, ns)
    tracer.heap_bytes = pause.figures[FIGURE_HEAP_AFTER]
    if pause.figures[FIGURE_ALLOCATED] != ABSENT:
        add_to_ring(cython.address(tracer.allocation), pause.figures[FIGURE_ALLOCATED], pause.mutator_ns)
    if pause.scope != ABSENT:
        add_step(tracer.since_collection + pause.scope, ns)
        add_step(tracer.since_cycle + pause.scope, ns)
    if not pause.counted:
        return
    tracer.collected += pause.figures[FIGURE_COLLECTED]
    tracer.uncollectable += pause.figures[FIGURE_UNCOLLECTABLE]
    size: cython.size_t = cython.sizeof(pause.scopes)
    memcpy(pause.scopes, tracer.since_collection, size)
    memset(tracer.since_collection, 0, size)
    if pause.major:
        memcpy(pause.scopes, tracer.since_cycle, size)
        memset(tracer.since_cycle, 0, size)
        add_major(tracer, pause, ns)
    else:
        add_minor(tracer, pause, ns)


@cython.cfunc
def add_minor(tracer: GcTracerRef, pause: GcPauseRef, ns: i64) -> cython.void:
    """Generations 0 and 1 are V8's young generation: what survives generation 0 is kept young."""
    tracer.minor += 1
    if pause.generation == 0:
        tracer.last_young_collected = pause.figures[FIGURE_COLLECTED]
    young: i64 = pause.figures[FIGURE_EXAMINED]
    promoted: i64 = pause.figures[FIGURE_PROMOTED]
    if young <= 0 or promoted == ABSENT:
        return
    kept: i64 = pause.figures[FIGURE_SURVIVED] - promoted if pause.generation == 0 else 0
    tracer.promotion_ratio = 100.0 * promoted / young
    tracer.promotion_rate = 100.0 * promoted / tracer.kept_young if tracer.kept_young else ABSENT
    tracer.survive_rate = 100.0 * kept / young
    tracer.kept_young = tracer.kept_young + kept if pause.generation == 0 else 0
    add_to_ring(cython.address(tracer.minor_speed), young, ns)
    add_to_ring(cython.address(tracer.survival), tracer.promotion_ratio + tracer.survive_rate, 1)


@cython.cfunc
def add_major(tracer: GcTracerRef, pause: GcPauseRef, ns: i64) -> cython.void:
    """Utilization changes only here, so generations 0 and 1 count as the program's time, as in V8."""
    tracer.major += 1
    tracer.kept_young = 0
    tracer.promotion_ratio = tracer.promotion_rate = tracer.survive_rate = ABSENT
    gc_ns: i64 = 0
    if pause.scope == ABSENT:
        gc_ns = ns
        if pause.figures[FIGURE_EXAMINED] != ABSENT:
            add_to_ring(cython.address(tracer.major_speed), pause.figures[FIGURE_EXAMINED], ns)
    index: cython.int
    for index in range(SCOPES):
        gc_ns += pause.scopes[index].total_ns
    mutator_ns: i64 = max(pause.end_ns - tracer.last_major_end_ns - gc_ns, 0)
    tracer.last_major_end_ns = pause.end_ns
    weight: cython.double = 1.0 if tracer.major == 1 else 0.5
    tracer.average_gc_ns += weight * (gc_ns - tracer.average_gc_ns)
    tracer.average_mutator_ns += weight * (mutator_ns - tracer.average_mutator_ns)
    if mutator_ns + gc_ns:
        tracer.current_mu = cython.cast(cython.double, mutator_ns) / (mutator_ns + gc_ns)
        tracer.average_mu = tracer.average_mutator_ns / (tracer.average_mutator_ns + tracer.average_gc_ns)


@cython.cfunc
def derived_figures(tracer: GcTracerRef) -> dict[str, float]:
    figures = {
        "scavenge_throughput": ring_speed(cython.address(tracer.minor_speed)),
        "mark_sweep_throughput": ring_speed(cython.address(tracer.major_speed)),
        "allocation_throughput": ring_speed(cython.address(tracer.allocation)),
        "promotion_ratio": tracer.promotion_ratio,
        "promotion_rate": tracer.promotion_rate,
        "new_space_survive_rate": tracer.survive_rate,
        "average_survival_ratio": ring_ratio(cython.address(tracer.survival)),
        "average_mu": tracer.average_mu if tracer.major else ABSENT,
        "current_mu": tracer.current_mu if tracer.major else ABSENT,
    }
    return {key: value for key, value in figures.items() if value != ABSENT}


@cython.cfunc
def scope_figures(scopes: GcScopeRef, unit: str, unit_ns: cython.double) -> dict[str, float]:
    figures: dict[str, float] = {}
    index: cython.int
    for index in range(SCOPES):
        if scopes[index].steps:
            key = "incremental." + SCOPE_NAMES[index].decode()
            figures[key + unit] = scopes[index].total_ns / unit_ns
            figures[key + "_steps"] = scopes[index].steps
            figures[key + "_longest" + unit] = scopes[index].longest_ns / unit_ns
    return figures


@cython.cfunc
def current_tracer() -> GcTracerRef:
    """Each recording starts afresh, a forked child's too. The caller has the lock."""
    if gc_tracer.session != state.session:
        reset_tracer(cython.address(gc_tracer))
        gc_tracer.session = state.session
    return cython.address(gc_tracer)


def gc_stats() -> dict[str, float]:
    """The collector's totals since recording began, with its recent speeds, ratios and utilization.

    A figure that is not known yet is left out, and with nothing recording the result is empty.
    """
    tracer = cython.declare(GcTracer)
    if not thread_even_if_muted():
        return {}
    lock()
    if state.active:
        current_tracer()
    tracer = gc_tracer
    unlock()
    totals: dict[str, float] = {
        "collections": tracer.minor + tracer.major,
        "minor": tracer.minor,
        "major": tracer.major,
        "collected": tracer.collected,
        "uncollectable": tracer.uncollectable,
        "pause_us": tracer.pause_ns / 1000.0,
        "max_pause_us": tracer.max_pause_ns / 1000.0,
    }
    if tracer.heap_bytes != ABSENT:
        totals["heap_bytes"] = tracer.heap_bytes
    return totals | derived_figures(cython.address(tracer)) | scope_figures(tracer.since_cycle, "_us", 1e3)
