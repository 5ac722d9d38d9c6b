"""Times the phases of a pause with one marker: a piece of garbage at the head of the list that is collected.

Each phase walks the garbage in order, so the marker's weakref callback is the first to run, and so is its
finalizer. That revives it, which keeps it out of the collector's counts, and the check for revived objects
then traverses it first. It is gone again before the program continues.
"""

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import (
    ABSENT,
    GC_PHASES,
    GcGenerationRef,
    GcLinkRef,
    GcPauseRef,
    PyWeakref_NewRef,
    Visitor,
    set_traverse,
)
from cython.cimports.vmtrace.recorder.core.interpreter import Py_NewRef, Py_None, Py_XDECREF, Raw, RawArray
from cython.cimports.vmtrace.recorder.core.system import Address

from vmtrace.recorder.core.collector_heap import gc_layout, link_at, link_of
from vmtrace.recorder.core.proxies import callback
from vmtrace.recorder.core.state import ticks_now

marked_pause = cython.declare(GcPauseRef, cython.NULL)
phase_marker = cython.declare(Raw, cython.NULL)
marker_weakref: object = cython.declare(object, None)
marker_callback: object = cython.declare(object, None)


@cython.final
@cython.cclass
class PhaseMarker:
    itself: object
    __weakref__: object

    def __del__(self) -> None:
        if marked_pause:
            Py_NewRef(cython.cast(Raw, self))
            marked_pause.phases[2] = ticks_now()


@cython.cfunc
def on_marker_weakref(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    if marked_pause:
        marked_pause.phases[1] = ticks_now()
    return Py_NewRef(Py_None)


@cython.cfunc
def traverse_marker(marker: Raw, visit: Visitor, argument: Address) -> cython.int:
    if marked_pause and marked_pause.phases[2] != ABSENT and marked_pause.phases[3] == ABSENT:
        marked_pause.phases[3] = ticks_now()
    return visit(marker, argument) if marker == phase_marker else 0


@cython.cfunc
def move_to_front(link: GcLinkRef, head: GcLinkRef, flags: cython.size_t) -> cython.void:
    before: GcLinkRef = link_at(link.previous)
    after: GcLinkRef = link_at(link.next)
    before.next = cython.cast(cython.size_t, after) | before.next & 3
    after.previous = cython.cast(cython.size_t, before) | after.previous & 3
    after = link_at(head.next)
    link.next = cython.cast(cython.size_t, after) | flags
    link.previous = cython.cast(cython.size_t, head) | link.previous & 3
    after.previous = cython.cast(cython.size_t, link) | after.previous & 3
    head.next = cython.cast(cython.size_t, link) | head.next & 3


@cython.cfunc
def plant_marker(pause: GcPauseRef) -> cython.void:
    global marked_pause, phase_marker, marker_weakref, marker_callback  # noqa: PLW0603
    young: GcGenerationRef = gc_layout.generations
    count: cython.int = young.count
    try:
        if marker_callback is None:
            marker_callback = callback(on_marker_weakref)
        marker: PhaseMarker = PhaseMarker.__new__(PhaseMarker)
        marker_weakref = PyWeakref_NewRef(marker, marker_callback)
    except MemoryError:
        return
    young.count = count  # The next collection comes when it would have.
    marker.itself = marker
    phase_marker = cython.cast(Raw, marker)
    set_traverse(phase_marker, cython.cast(Address, traverse_marker))
    link: GcLinkRef = link_of(phase_marker)
    if not gc_layout.cycle:
        move_to_front(link, cython.address(young[pause.generation].head), 0)
    elif pause.generation == 2:
        space: cython.int = gc_layout.cycle.visited_space
        move_to_front(link, cython.address(young[1 + space].head), space)
    else:
        move_to_front(link, cython.address(young.head), link.next & 3)
    marked_pause = pause
    pause.phases[1] = pause.phases[2] = pause.phases[3] = ABSENT
    pause.phases[0] = ticks_now()


@cython.cfunc
def remove_marker() -> cython.void:
    global marked_pause, phase_marker, marker_weakref  # noqa: PLW0603
    pause: GcPauseRef = marked_pause
    pause.phases[GC_PHASES] = ticks_now()
    marked_pause = cython.NULL
    count: cython.int = gc_layout.generations.count
    marker_weakref = None
    marker: PhaseMarker = cython.cast(PhaseMarker, phase_marker)
    if pause.phases[2] != ABSENT:
        Py_XDECREF(phase_marker)
    phase_marker = cython.NULL
    marker.itself = None
    del marker
    gc_layout.generations.count = count
    if pause.phases[2] == ABSENT:  # A step that only marked.
        pause.phases[1] = pause.phases[2] = pause.phases[3] = pause.phases[GC_PHASES]
    pause.has_phases = pause.phases[1] != ABSENT and pause.phases[3] != ABSENT


@cython.cfunc
def abandon_marker() -> cython.void:
    global marked_pause  # noqa: PLW0603
    marked_pause = cython.NULL
