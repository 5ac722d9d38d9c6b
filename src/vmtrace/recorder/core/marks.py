"""Instants and counter tracks, and which of the user's categories are on."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import Raw
from cython.cimports.vmtrace.recorder.core.layout import (
    ORIGIN_COUNTER,
    PHASE_COUNTER,
    PHASE_INSTANT,
    PHASE_METADATA,
    NameRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, isfinite, u32

from vmtrace.recorder.core.arguments import plain_arguments, plain_name, put_arguments, put_label, put_string
from vmtrace.recorder.core.names import MAX_NAME_CHARACTERS, counter_name, published
from vmtrace.recorder.core.retention import write_lasting_mark, write_mark
from vmtrace.recorder.core.slices import current_track
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.tables import add_lost
from vmtrace.recorder.core.text import clear_text, put, put_bytes
from vmtrace.recorder.core.threads import current_thread, thread_even_if_muted

if TYPE_CHECKING:
    from typing import Any

user_categories: dict[str, bool] = cython.declare(dict, {})


def choose_user_categories(enabled: "Any", disabled: "Any") -> None:
    user_categories.clear()
    user_categories.update(dict.fromkeys(enabled, True) | dict.fromkeys(disabled, False))


BUILT_IN_CATEGORIES = cython.declare(
    frozenset,
    frozenset({"runtime_stats", "gc", "compile", "functions", "timers", "ic_stats", "__metadata"}),
)


@cython.cfunc
def plain_category(category: object) -> object:
    """Readers go by the category, so the user's must differ from vmtrace's own."""
    if category is None:
        return None
    text: str = str.__str__(plain_name(category))
    return f"user:{text}" if text in BUILT_IN_CATEGORIES else text


@cython.cfunc
def category_is_on(category: object) -> cython.bint:
    text: str = category  # type: ignore[assignment]
    return user_categories.get(text, not text.startswith("disabled-by-default-"))


@cython.cfunc
def write_user_mark(phase: cython.char, name: object, category: object, arguments: object) -> cython.void:
    category = plain_category(category)
    thread: ThreadRef = current_thread() if category is None or category_is_on(category) else cython.NULL
    if thread:
        text: TextRef = cython.address(thread.text)
        put_label(text, cython.cast(Raw, category), b'"user"', cython.cast(Raw, name))
        put_arguments(text, cython.cast(Raw, arguments))
        now: i64 = ticks_now()
        write_mark(thread, phase, current_track(thread), now, now)


def instant(name: "str | Any", /, *, category: "str | Any" = None, **args: object) -> None:
    """Mark a moment on this thread's timeline."""
    if state.active or state.forked:
        write_user_mark(PHASE_INSTANT, name, category, plain_arguments(args))


def counter(name: "str | Any", value: "float | Any", /, *, category: "str | Any" = None) -> None:
    """Add a sample to the track `name`. A value that is not a finite number is left out."""
    if not (state.active or state.forked):
        return
    if isinstance(value, int) and int.bit_length(value) < 64:
        write_user_mark(PHASE_COUNTER, name, category, {"value": int.__int__(value)})
    elif isinstance(value, float) and isfinite(float.__float__(value)):
        write_user_mark(PHASE_COUNTER, name, category, {"value": float.__float__(value)})
    else:
        count_lost("counter_values_not_numbers", 1)


def emit(phase: str, category: str, name: str, args_json: bytes) -> None:
    """Record an instant ("i") or a counter sample ("C") of vmtrace's own, however fast the events near it."""
    code: cython.char = ord(phase)
    thread: ThreadRef = thread_even_if_muted()
    if thread:
        text: TextRef = cython.address(thread.text)
        put_label(text, cython.cast(Raw, category), b"", cython.cast(Raw, name))
        put(text, b',"args":')
        put_bytes(text, args_json, len(args_json))
        write_lasting_mark(thread, code, thread.tid, ticks_now())


@cython.cfunc
def name_track(thread: ThreadRef, tid: u32, name: Raw) -> cython.void:
    text: TextRef = clear_text(cython.address(thread.text))
    put(text, b'"cat":"__metadata","name":"thread_name","args":{"name":')
    put_string(text, name, MAX_NAME_CHARACTERS)
    put(text, b"}")
    write_lasting_mark(thread, PHASE_METADATA, tid, ticks_now())


def count_lost(reason: str, count: i64) -> None:
    name: NameRef = counter_name(b"", cython.cast(Raw, reason), ORIGIN_COUNTER)
    if thread_even_if_muted():
        add_lost(published(name), count)


def is_recording() -> bool:
    return bool(state.active or state.forked)
