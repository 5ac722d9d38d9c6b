"""The `gc.callbacks` entry: a timer around each collection, and its event."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    Py_NewRef,
    Py_None,
    PyDict_GetItemString,
    PyLong_AsLongLongAndOverflow,
    PyUnicode_CompareWithASCIIString,
    Raw,
    RawArray,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_GC,
    NAME_GC_MAJOR,
    NAME_GC_MINOR,
    PHASE_COMPLETE,
    Site,
    TextRef,
    ThreadRef,
    Timing,
)
from cython.cimports.vmtrace.recorder.core.system import Literal, i64

from vmtrace.recorder.core.calls import pause_calls, resume_calls
from vmtrace.recorder.core.compiling import put_origin, start_timing, stop_timing
from vmtrace.recorder.core.culprits import remember_pause
from vmtrace.recorder.core.names import user_site
from vmtrace.recorder.core.proxies import callback
from vmtrace.recorder.core.retention import write_mark
from vmtrace.recorder.core.slices import current_track
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.text import clear_text, put, put_field, put_name
from vmtrace.recorder.core.threads import joined_thread

# Collections never overlap.
collection = cython.declare(Timing)


@cython.cfunc
def collection_figure(info: Raw, key: Literal) -> i64:
    overflow: cython.int = 0
    return PyLong_AsLongLongAndOverflow(PyDict_GetItemString(info, key), cython.address(overflow))


@cython.cfunc
def begin_collection(info: Raw) -> cython.void:
    major: cython.bint = collection_figure(info, b"generation") == 2
    start_timing(cython.address(collection), state.fixed[NAME_GC_MAJOR if major else NAME_GC_MINOR], CAUSE_GC)
    if collection.session:
        pause_calls(joined_thread(), collection.start)


@cython.cfunc
def end_collection(info: Raw) -> cython.void:
    now: i64 = ticks_now()
    generation: i64 = collection_figure(info, b"generation")
    collected: i64 = collection_figure(info, b"collected")
    uncollectable: i64 = collection_figure(info, b"uncollectable")
    thread: ThreadRef = stop_timing(cython.address(collection), now)
    collection.session = 0
    if not thread:
        return
    resume_calls(thread, now)
    site: Site = user_site()
    remember_pause(thread, collection.start, now, generation, site)
    if state.gc:
        text: TextRef = clear_text(cython.address(thread.text))
        put(text, b'"cat":"gc","name":')
        put_name(text, collection.counter)
        put_field(text, b',"args":{"generation":', generation)
        put_field(text, b',"collected":', collected)
        put_field(text, b',"uncollectable":', uncollectable)
        put_origin(thread, text, site)
        put(text, b"}")
        write_mark(thread, PHASE_COMPLETE, current_track(thread), collection.start, now)


@cython.cfunc
def on_collection(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    if PyUnicode_CompareWithASCIIString(arguments[0], b"start") == 0:
        begin_collection(arguments[1])
    else:
        end_collection(arguments[1])
    return Py_NewRef(Py_None)


def collection_callback() -> object:
    return callback(on_collection)
