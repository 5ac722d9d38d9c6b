# The collector's state as the interpreter keeps it, and what the tracer makes of each pause.

from libc.stdint cimport uintptr_t

from vmtrace.recorder.core.interpreter cimport Raw, RawArray
from vmtrace.recorder.core.system cimport Address, Literal, i64, u32

cdef extern from "Python.h":
    unsigned long Py_Version
    Address PyInterpreterState_Get()
    bint PyGC_IsEnabled()
    bint PyObject_GC_IsTracked(Raw value)
    void PyObject_GC_UnTrack(Address value)
    object PyWeakref_NewRef(object target, object callback)
    Py_ssize_t PyList_GET_SIZE(Raw values)
    Raw PyList_GET_ITEM(Raw values, Py_ssize_t index)
    Address PyEval_SaveThread()
    void PyEval_RestoreThread(Address state)

cdef extern from "<unistd.h>":
    i64 write_file "write"(int descriptor, Literal data, size_t size)
    int getpagesize()

cdef extern from "<stdlib.h>":
    i64 strtoll(Literal text, char** end, int base)

cdef extern from "gc_state.h":
    bint is_finalizing()
    void report_callback_error(Raw callback)
    void set_traverse(Raw instance, Address function)
    void prefetch_neighbours(Address object)
    bint stderr_has_room()

ctypedef int (*Visitor)(Raw, Address) noexcept
ctypedef i64* Numbers

# Comes before each tracked object. The two low bits of both words are flags.
ctypedef struct GcLink:
    uintptr_t next
    uintptr_t previous
ctypedef GcLink* GcLinkRef

ctypedef struct GcGeneration:
    GcLink head
    int threshold
    int count
ctypedef GcGeneration* GcGenerationRef

ctypedef struct GcCycle:
    int visited_space
    int phase
ctypedef GcCycle* GcCycleRef

# Where the interpreter keeps each thing. NULL if it does not, or if the place could not be confirmed.
ctypedef struct GcLayout:
    RawArray callbacks
    GcGenerationRef generations
    bint has_lists
    Numbers heap_size
    Numbers long_lived_total
    Numbers long_lived_pending
    GcCycleRef cycle
    Numbers increments

cdef enum:
    ABSENT = -1

cdef enum:
    FIGURE_ALLOCATED
    FIGURE_EXAMINED
    FIGURE_SURVIVED
    FIGURE_LOWER_BOUND
    FIGURE_COLLECTED
    FIGURE_UNCOLLECTABLE
    FIGURE_PROMOTED
    FIGURE_OBJECTS_BEFORE
    FIGURE_OBJECTS_AFTER
    FIGURE_HEAP_BEFORE
    FIGURE_HEAP_AFTER
    FIGURES

cdef enum:
    SCOPE_MARK
    SCOPE_INCREMENT
    SCOPE_FINALIZE
    SCOPES

cdef enum:
    GC_PHASES = 4
    RING_SAMPLES = 10

ctypedef struct GcScope:
    i64 total_ns
    i64 steps
    i64 longest_ns
ctypedef GcScope* GcScopeRef

ctypedef struct GcPause:
    i64 start_ns
    i64 end_ns
    i64 mutator_ns
    i64 external_ticks
    i64 generation
    Literal reason
    bint major
    bint counted
    int scope
    i64 figures[11]
    i64 heap_age_ns
    i64 mapped_before
    i64 mapped_after
    GcScope scopes[3]
    bint has_phases
    # The ticks at which each phase starts, and the last one ends.
    i64 phases[5]
ctypedef GcPause* GcPauseRef

ctypedef struct GcRing:
    double amounts[10]
    double weights[10]
    i64 count
ctypedef GcRing* GcRingRef

ctypedef struct GcTracer:
    u32 session
    i64 last_end_ns
    i64 last_major_end_ns
    i64 minor
    i64 major
    i64 collected
    i64 uncollectable
    i64 pause_ns
    i64 max_pause_ns
    i64 heap_bytes
    i64 kept_young
    i64 last_young_collected
    double promotion_ratio
    double promotion_rate
    double survive_rate
    double average_gc_ns
    double average_mutator_ns
    double average_mu
    double current_mu
    GcRing minor_speed
    GcRing major_speed
    GcRing allocation
    GcRing survival
    GcScope since_collection[3]
    GcScope since_cycle[3]
ctypedef GcTracer* GcTracerRef

ctypedef struct MemorySample:
    i64 ticks
    i64 private_bytes
    i64 mapped_bytes

ctypedef struct GcOptions:
    bint phases
    bint lines
    bint pairs
    bint majors_only
