"""What is measured just before and just after the collector runs."""

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import (
    ABSENT,
    FIGURE_ALLOCATED,
    FIGURE_COLLECTED,
    FIGURE_EXAMINED,
    FIGURE_HEAP_BEFORE,
    FIGURE_LOWER_BOUND,
    FIGURE_OBJECTS_AFTER,
    FIGURE_OBJECTS_BEFORE,
    FIGURE_PROMOTED,
    FIGURE_SURVIVED,
    FIGURE_UNCOLLECTABLE,
    SCOPE_FINALIZE,
    SCOPE_INCREMENT,
    SCOPE_MARK,
    GcOptions,
    GcPause,
    GcPauseRef,
    Numbers,
    PyObject_GC_IsTracked,
)
from cython.cimports.vmtrace.recorder.core.interpreter import (
    FREE_THREADED,
    PY_VERSION_HEX,
    PyDict_GetItem,
    PyLong_AsLongLongAndOverflow,
    PyLong_CheckExact,
    Raw,
)
from cython.cimports.vmtrace.recorder.core.system import i64

from vmtrace.recorder.core.collector import collection
from vmtrace.recorder.core.collector_figures import gc_tracer
from vmtrace.recorder.core.collector_heap import count_generation, gc_layout, memory_sample, sample_memory
from vmtrace.recorder.core.collector_phases import marked_pause, plant_marker, remove_marker
from vmtrace.recorder.core.state import MILLISECOND, state

gc_pause = cython.declare(GcPause)
gc_options = cython.declare(GcOptions)
increments_before = cython.declare(i64)
pending_before = cython.declare(i64)
middle_before = cython.declare(i64, ABSENT)


@cython.cfunc
def collection_figure(info: Raw, key: str) -> i64:
    overflow: cython.int = 0
    value: Raw = PyDict_GetItem(info, cython.cast(Raw, key))
    return (
        PyLong_AsLongLongAndOverflow(value, cython.address(overflow))
        if value and PyLong_CheckExact(value)
        else ABSENT
    )


@cython.cfunc
def memory_max_age_ns() -> i64:
    if gc_options.lines and (gc_pause.major or not gc_options.majors_only):
        return 0
    return MILLISECOND if gc_pause.major else 10 * MILLISECOND


@cython.cfunc
def few_will_survive(pause: GcPauseRef) -> cython.bint:
    """Then the rise in generation 1 is quicker to count, in just the programs that collect most often."""
    return (
        gc_layout.cycle == cython.NULL
        and pause.figures[FIGURE_ALLOCATED] > gc_layout.generations.threshold
        and gc_tracer.last_young_collected > pause.figures[FIGURE_ALLOCATED] * 3 // 4
        and gc_tracer.kept_young < pause.figures[FIGURE_ALLOCATED] // 4
    )


@cython.cfunc
def measure_before(info: Raw) -> cython.void:
    global increments_before, pending_before, middle_before  # noqa: PLW0603
    pause: GcPauseRef = cython.address(gc_pause)
    own_objects: cython.int = PyObject_GC_IsTracked(info)
    if gc_layout.cycle and pause.generation == 1:
        increments_before = gc_layout.increments[0]
        pause.scope = SCOPE_INCREMENT if gc_layout.cycle.phase else SCOPE_MARK
    if not (state.gc or gc_options.lines):
        return
    sample_memory(collection.start, memory_max_age_ns())
    pause.figures[FIGURE_HEAP_BEFORE] = memory_sample.private_bytes
    pause.mapped_before = memory_sample.mapped_bytes
    if not gc_layout.has_lists:
        return
    if gc_layout.heap_size:
        pause.figures[FIGURE_OBJECTS_BEFORE] = gc_layout.heap_size[0] - own_objects
    if gc_layout.long_lived_pending:
        pending_before = gc_layout.long_lived_pending[0]
    middle_before = ABSENT
    # 3.15 counts the objects itself.
    if PY_VERSION_HEX < 0x030F0000 and (pause.generation == 0 or pause.scope == SCOPE_INCREMENT):
        if few_will_survive(pause):
            middle_before = count_generation(1)
        else:
            pause.figures[FIGURE_EXAMINED] = count_generation(0) - own_objects
    if gc_options.phases:
        plant_marker(pause)


@cython.cfunc
def measure_after(info: Raw) -> cython.void:
    pause: GcPauseRef = cython.address(gc_pause)
    figures: Numbers = pause.figures
    marked: cython.bint = marked_pause != cython.NULL
    if marked:
        remove_marker()
    if pause.scope != ABSENT:
        pause.counted = gc_layout.increments[0] != increments_before
        if pause.scope == SCOPE_INCREMENT and not gc_layout.cycle.phase:
            pause.scope = SCOPE_FINALIZE
            pause.major = True
    figures[FIGURE_COLLECTED] = collection_figure(info, "collected")
    figures[FIGURE_UNCOLLECTABLE] = collection_figure(info, "uncollectable")
    if not (state.gc or gc_options.lines):
        return
    if gc_layout.heap_size:
        figures[FIGURE_OBJECTS_AFTER] = gc_layout.heap_size[0] - PyObject_GC_IsTracked(info)
    candidates: i64 = collection_figure(info, "candidates") if PY_VERSION_HEX >= 0x030F0000 else ABSENT
    if candidates != ABSENT:
        figures[FIGURE_EXAMINED] = candidates - 2 * marked  # The marker and its weakref.
    if not pause.counted:
        figures[FIGURE_EXAMINED] = ABSENT
    count_survivors(pause, marked)


@cython.cfunc
def count_survivors(pause: GcPauseRef, marked: cython.bint) -> cython.void:
    """The interpreter's own counts of survivors miss the tuples and dicts that it stops tracking."""
    figures: Numbers = pause.figures
    dead: i64 = figures[FIGURE_COLLECTED] + figures[FIGURE_UNCOLLECTABLE]
    kept: i64 = ABSENT
    if gc_layout.long_lived_total and pause.generation == 2:
        kept = max(gc_layout.long_lived_total[0] - marked, 0)
    elif gc_layout.long_lived_total and pause.generation == 1:
        kept = figures[FIGURE_PROMOTED] = max(gc_layout.long_lived_pending[0] - pending_before - marked, 0)
    elif middle_before != ABSENT:
        kept = max(count_generation(1) - middle_before, 0)
    if figures[FIGURE_EXAMINED] == ABSENT:
        if kept == ABSENT:
            return
        figures[FIGURE_EXAMINED] = kept + dead
        figures[FIGURE_LOWER_BOUND] = 1
    elif pause.scope != ABSENT:  # Only the young part of an increment was counted.
        figures[FIGURE_EXAMINED] = max(figures[FIGURE_EXAMINED], dead)
        figures[FIGURE_LOWER_BOUND] = 1
    figures[FIGURE_SURVIVED] = max(figures[FIGURE_EXAMINED] - dead, 0)
    if gc_layout.cycle:
        figures[FIGURE_PROMOTED] = figures[FIGURE_SURVIVED]  # It has one young generation.
    elif pause.generation == 0 and not FREE_THREADED:
        figures[FIGURE_PROMOTED] = 0
