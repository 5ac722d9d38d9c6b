# Generated from gc_state.pxd by tools/make_stubs.py.
from typing import Any, TypeAlias

from cython import Pointee

from cython.cimports.vmtrace.recorder.core.interpreter import Raw, RawArray
from cython.cimports.vmtrace.recorder.core.system import Address, Literal, i64, u32
Py_Version: int
def PyInterpreterState_Get() -> Address: ...
def PyGC_IsEnabled() -> int: ...
def PyObject_GC_IsTracked(_0: Raw) -> int: ...
def PyObject_GC_UnTrack(_0: Address) -> None: ...
def PyWeakref_NewRef(_0: object, _1: object) -> object: ...
def PyList_GET_SIZE(_0: Raw) -> int: ...
def PyList_GET_ITEM(_0: Raw, _1: int) -> Raw: ...
def PyEval_SaveThread() -> Address: ...
def PyEval_RestoreThread(_0: Address) -> None: ...
def write_file(_0: int, _1: Literal, _2: int) -> int: ...
def getpagesize() -> int: ...
def strtoll(_0: Literal, _1: Any, _2: int) -> int: ...
def is_finalizing() -> int: ...
def report_callback_error(_0: Raw) -> None: ...
def set_traverse(_0: Raw, _1: Address) -> None: ...
def prefetch_neighbours(_0: Address) -> None: ...
def stderr_has_room() -> int: ...
Visitor: TypeAlias = Any
Numbers: TypeAlias = Any
class GcLink(Pointee):
    next: int
    previous: int
GcLinkRef: TypeAlias = GcLink
class GcGeneration(Pointee):
    head: GcLink
    threshold: int
    count: int
GcGenerationRef: TypeAlias = GcGeneration
class GcCycle(Pointee):
    visited_space: int
    phase: int
GcCycleRef: TypeAlias = GcCycle
class GcLayout(Pointee):
    callbacks: RawArray
    generations: GcGenerationRef
    has_lists: int
    heap_size: Numbers
    long_lived_total: Numbers
    long_lived_pending: Numbers
    cycle: GcCycleRef
    increments: Numbers
ABSENT: int
FIGURE_ALLOCATED: int
FIGURE_EXAMINED: int
FIGURE_SURVIVED: int
FIGURE_LOWER_BOUND: int
FIGURE_COLLECTED: int
FIGURE_UNCOLLECTABLE: int
FIGURE_PROMOTED: int
FIGURE_OBJECTS_BEFORE: int
FIGURE_OBJECTS_AFTER: int
FIGURE_HEAP_BEFORE: int
FIGURE_HEAP_AFTER: int
FIGURES: int
SCOPE_MARK: int
SCOPE_INCREMENT: int
SCOPE_FINALIZE: int
SCOPES: int
GC_PHASES: int
RING_SAMPLES: int
class GcScope(Pointee):
    total_ns: int
    steps: int
    longest_ns: int
GcScopeRef: TypeAlias = GcScope
class GcPause(Pointee):
    start_ns: int
    end_ns: int
    mutator_ns: int
    external_ticks: int
    generation: int
    reason: Literal
    major: int
    counted: int
    scope: int
    figures: Any
    heap_age_ns: int
    mapped_before: int
    mapped_after: int
    scopes: GcScope
    has_phases: int
    phases: Any
GcPauseRef: TypeAlias = GcPause
class GcRing(Pointee):
    amounts: Any
    weights: Any
    count: int
GcRingRef: TypeAlias = GcRing
class GcTracer(Pointee):
    session: int
    last_end_ns: int
    last_major_end_ns: int
    minor: int
    major: int
    collected: int
    uncollectable: int
    pause_ns: int
    max_pause_ns: int
    heap_bytes: int
    kept_young: int
    last_young_collected: int
    promotion_ratio: float
    promotion_rate: float
    survive_rate: float
    average_gc_ns: float
    average_mutator_ns: float
    average_mu: float
    current_mu: float
    minor_speed: GcRing
    major_speed: GcRing
    allocation: GcRing
    survival: GcRing
    since_collection: GcScope
    since_cycle: GcScope
GcTracerRef: TypeAlias = GcTracer
class MemorySample(Pointee):
    ticks: int
    private_bytes: int
    mapped_bytes: int
class GcOptions(Pointee):
    phases: int
    lines: int
    pairs: int
    majors_only: int
