"""The collector's callback: a timer around each pause, and its record.

Where the collector's state can be found, the interpreter is given a private list of callbacks, and this one
calls those in `gc.callbacks`. The program sees that list as it would untraced, and may clear it.
"""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import (
    ABSENT,
    FIGURE_ALLOCATED,
    FIGURE_HEAP_AFTER,
    GcGeneration,
    GcGenerationRef,
    GcPauseRef,
    GcTracerRef,
    PyList_GET_ITEM,
    PyList_GET_SIZE,
    PyObject_GC_UnTrack,
    is_finalizing,
    report_callback_error,
)
from cython.cimports.vmtrace.recorder.core.interpreter import (
    FREE_THREADED,
    Py_NewRef,
    Py_None,
    Py_XDECREF,
    PyObject_Vectorcall,
    PyUnicode_Check,
    PyUnicode_GET_LENGTH,
    PyVectorcall_NARGS,
    Raw,
    RawArray,
    start_the_world,
    stop_the_world,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_GC,
    NAME_GC_MAJOR,
    NAME_GC_MINOR,
    PHASE_COMPLETE,
    RecordRef,
    TextRef,
    ThreadRef,
    Timing,
)
from cython.cimports.vmtrace.recorder.core.process import PauseRef
from cython.cimports.vmtrace.recorder.core.system import Address, i64, memset, this_thread, u32

from vmtrace.recorder.core.calls import pause_calls, resume_calls
from vmtrace.recorder.core.collector_counts import (
    collection_figure,
    gc_options,
    gc_pause,
    measure_after,
    measure_before,
    memory_max_age_ns,
)
from vmtrace.recorder.core.collector_figures import add_pause, current_tracer, reset_pause
from vmtrace.recorder.core.collector_heap import (
    find_gc_layout,
    gc_layout,
    memory_sample,
    sample_memory,
    was_automatic,
)
from vmtrace.recorder.core.collector_output import (
    print_pause,
    put_pause,
    write_heap_sample,
    write_phases,
    write_utilization,
)
from vmtrace.recorder.core.collector_phases import abandon_marker
from vmtrace.recorder.core.compiling import start_timing, stop_timing
from vmtrace.recorder.core.pauses import announce_pause, blame_pause, end_pause
from vmtrace.recorder.core.proxies import callback
from vmtrace.recorder.core.retention import write_mark
from vmtrace.recorder.core.slices import current_track
from vmtrace.recorder.core.state import calibrate, lock, spool, state, ticks_now, to_ns, unlock
from vmtrace.recorder.core.tables import add_count
from vmtrace.recorder.core.text import clear_text, put, put_field, put_site
from vmtrace.recorder.core.threads import joined_thread

if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# Collections never overlap: one that is asked for during another does nothing.
collection = cython.declare(Timing)
muted_before = cython.declare(u32)

gc_module: "Any" = cython.declare(object, None)
own_callbacks: "list[Any]" = cython.declare(list, [])
program_callbacks: "list[Any]" = cython.declare(list, [])
public_generations = cython.declare(GcGeneration[3])  # type: ignore[misc]


@cython.cfunc
def ask_for_generations() -> GcGenerationRef:
    """The slower way, through the public functions."""
    index: cython.int
    try:
        counts, thresholds = gc_module.get_count(), gc_module.get_threshold()
        for index in range(3):
            public_generations[index].count = counts[index]
            public_generations[index].threshold = thresholds[index]
    except Exception:
        memset(public_generations, 0, cython.sizeof(public_generations))
    return public_generations


@cython.cfunc
def begin_collection(info: Raw) -> cython.void:
    global muted_before  # noqa: PLW0603
    # A pause is the program's even when vmtrace's own work happened to set it off.
    muted_before = this_thread.muted
    this_thread.muted = 0
    pause: GcPauseRef = cython.address(gc_pause)
    reset_pause(pause, collection_figure(info, "generation"))
    pause.major |= FREE_THREADED  # That collector always takes the whole heap.
    start_timing(
        cython.address(collection), state.fixed[NAME_GC_MAJOR if pause.major else NAME_GC_MINOR], CAUSE_GC
    )
    if not collection.session:
        return
    announce_pause(joined_thread(), collection.start, 2 if FREE_THREADED else pause.generation)
    pause_calls(joined_thread(), collection.start)
    generations: GcGenerationRef = gc_layout.generations or ask_for_generations()
    pause.figures[FIGURE_ALLOCATED] = max(generations.count, 0)
    pause.reason = b"threshold" if was_automatic(generations, pause.generation) else b"explicit"
    if is_finalizing():
        pause.reason = b"shutdown"


@cython.cfunc
def correct_counter(thread: ThreadRef, pause: GcPauseRef) -> cython.void:
    """What an incremental step was is known only once it is over."""
    if pause.major or not pause.counted:
        add_count(cython.address(thread.tally.counters), NAME_GC_MINOR, -1)
    if pause.major:
        add_count(cython.address(thread.tally.counters), NAME_GC_MAJOR, 1)
        thread.counter_name = NAME_GC_MAJOR


@cython.cfunc
def end_collection() -> cython.void:
    now: i64 = ticks_now()
    pause: GcPauseRef = cython.address(gc_pause)
    if pause.scope != ABSENT and collection.session == state.session and joined_thread():
        correct_counter(joined_thread(), pause)
    thread: ThreadRef = stop_timing(cython.address(collection), now)
    collection.session = 0
    ended: PauseRef = end_pause(now)
    if not thread or not ended:
        return
    resume_calls(thread, now)
    blame_pause(thread, ended, now - ended.start, False)
    sampled: cython.bint = False
    if state.gc or gc_options.lines:
        sampled = sample_memory(now, memory_max_age_ns())
        pause.figures[FIGURE_HEAP_AFTER] = memory_sample.private_bytes
        pause.mapped_after = memory_sample.mapped_bytes
        if not sampled and memory_sample.private_bytes != ABSENT:
            pause.heap_age_ns = to_ns(now - memory_sample.ticks)
            sampled = memory_sample.ticks == collection.start
    lock()
    if gc_options.lines:
        calibrate()  # So that the lines agree with the trace, which has the whole run to calibrate on.
    tracer: GcTracerRef = current_tracer()
    pause.start_ns = to_ns(collection.start - spool.header.first_ticks)
    pause.end_ns = to_ns(now - spool.header.first_ticks)
    add_pause(tracer, pause)
    unlock()
    if state.gc:
        text: TextRef = clear_text(cython.address(thread.text))
        put_pause(text, pause, tracer)
        put_site(text, b',"site":', ended.site)
        if thread.tally.summary.id:
            put_field(text, b',"event":', thread.tally.summary.id)
        put(text, b"}")
        record: RecordRef = write_mark(thread, PHASE_COMPLETE, current_track(thread), collection.start, now)
        if record and not FREE_THREADED:
            record.lasting = pause.major
        if pause.has_phases:
            write_phases(thread, pause)
        if sampled:
            write_heap_sample(thread, now, memory_sample.private_bytes)
        if pause.major:
            write_utilization(thread, now, tracer)
    if gc_options.lines and (pause.major or not gc_options.majors_only):
        print_pause(pause, tracer, gc_options.pairs)


@cython.cfunc
def call_program_callbacks(arguments: RawArray) -> cython.void:
    """As the interpreter would, even if the list changes meanwhile."""
    callbacks: Raw = cython.cast(Raw, program_callbacks)
    index: cython.Py_ssize_t = 0
    while gc_layout.callbacks and index < PyList_GET_SIZE(callbacks):
        function: Raw = Py_NewRef(PyList_GET_ITEM(callbacks, index))
        start: i64 = ticks_now()
        result: Raw = PyObject_Vectorcall(function, arguments, 2, cython.NULL)
        gc_pause.external_ticks += ticks_now() - start
        if not result:
            report_callback_error(function)
        Py_XDECREF(result)
        Py_XDECREF(function)
        index += 1


@cython.cfunc
def on_collection(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    if PyVectorcall_NARGS(count) != 2 or not PyUnicode_Check(arguments[0]):
        return Py_NewRef(Py_None)
    if PyUnicode_GET_LENGTH(arguments[0]) == 5:  # "start"
        begin_collection(arguments[1])
        call_program_callbacks(arguments)
        if collection.session == state.session:
            measure_before(arguments[1])
    elif collection.session == state.session:
        measure_after(arguments[1])
        call_program_callbacks(arguments)
        end_collection()
        restore_muting()
    else:
        call_program_callbacks(arguments)
        restore_muting()
    return Py_NewRef(Py_None)


@cython.cfunc
def restore_muting() -> cython.void:
    global muted_before  # noqa: PLW0603
    if muted_before:
        this_thread.muted = muted_before
        this_thread.session = muted_before = 0


def follow_collections(gc: "ModuleType") -> bool:
    """Returns False if only the public list of callbacks could be used."""
    global gc_module, program_callbacks  # noqa: PLW0603
    gc_module = gc
    if not own_callbacks:
        own_callbacks.append(callback(on_collection))
        PyObject_GC_UnTrack(cython.cast(Address, own_callbacks))
    callbacks: list[Any] = gc.callbacks
    if find_gc_layout(gc):
        stop_the_world()
        program_callbacks = callbacks
        gc_layout.callbacks[0] = Py_NewRef(cython.cast(Raw, own_callbacks))
        start_the_world()
        return True
    callbacks.insert(0, own_callbacks[0])
    return False


def stop_following_collections() -> None:
    """A finalizer may call this in the middle of a collection, whose marker is then left behind."""
    was_private: cython.bint = gc_layout.callbacks != cython.NULL
    stop_the_world()
    abandon_marker()
    if was_private:
        gc_layout.callbacks[0] = cython.cast(Raw, program_callbacks)
        gc_layout.callbacks = cython.NULL
    start_the_world()
    if not was_private and own_callbacks:
        gc_module.callbacks[:] = [it for it in gc_module.callbacks if it is not own_callbacks[0]]


def choose_collection_output(phases: bool, lines: bool, pairs: bool, majors_only: bool) -> bool:
    """Returns whether phases can be timed."""
    stop_the_world()
    gc_options.phases = phases
    gc_options.lines = lines or pairs
    gc_options.pairs = pairs
    gc_options.majors_only = majors_only
    start_the_world()
    return bool(gc_layout.has_lists)


def startup_is_over() -> bool:
    """Whether this process has opened a top-level event."""
    lock()
    over: cython.bint = state.active and spool.header.has_events != 0
    unlock()
    return bool(over)
