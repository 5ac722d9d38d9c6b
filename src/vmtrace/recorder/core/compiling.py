"""Timers around imports, compiles, unmarshalling and regex compiles.

These run with the original's exception possibly set, so they touch no Python API after the call.
"""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    CodeRef,
    PyBytes_CheckExact,
    PyCode_Check,
    PyDict_GetItem,
    PyImport_GetModuleDict,
    PyLong_CheckExact,
    PyObject_Hash,
    PyUnicode_Check,
    PyUnicode_CheckExact,
    PyUnicode_CompareWithASCIIString,
    PyVectorcall_NARGS,
    Raw,
    RawArray,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_COMPILE,
    CAUSE_IMPORT,
    CAUSE_REGEX,
    NAME_CLASS_CREATE,
    NAME_COMPILE_EVAL,
    NAME_REGEX,
    ORIGIN_COUNTER,
    PHASE_COMPILE,
    Compiled,
    NameRef,
    Site,
    TextRef,
    ThreadRef,
    Timing,
    TimingRef,
)
from cython.cimports.vmtrace.recorder.core.process import REMEMBERED_PATTERNS, PatchRef
from cython.cimports.vmtrace.recorder.core.system import Literal, i64, memset, u32, u64

from vmtrace.recorder.core.booking import slice_boundary
from vmtrace.recorder.core.call_hooks import update_frame_hook
from vmtrace.recorder.core.culprits import blame, new_culprit, placed_at
from vmtrace.recorder.core.hooking import announce_module
from vmtrace.recorder.core.names import called_through_library, counter_name, published, user_site
from vmtrace.recorder.core.places import inner_place, move
from vmtrace.recorder.core.proxies import call_original, patch_of
from vmtrace.recorder.core.retention import write_mark
from vmtrace.recorder.core.slices import current_track
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.tables import add_count
from vmtrace.recorder.core.text import clear_text, put, put_bytes
from vmtrace.recorder.core.threads import current_thread, joined_thread


@cython.cfunc
def start_timing(timing: TimingRef, counter: NameRef, cause: u32) -> cython.void:
    timing.session = 0
    thread: ThreadRef = current_thread()
    if thread:
        timing.session = state.session
        timing.before = thread.place
        timing.counter = counter
        timing.cause = cause
        timing.repeat = False
        timing.start = ticks_now()
        published(counter)
        move(thread, inner_place(thread, counter, cause), timing.start)
        add_count(cython.address(thread.tally.counters), counter.id, 1)


@cython.cfunc
def stop_timing(timing: TimingRef, now: i64) -> ThreadRef:
    """Returns the thread, unless the recording that the timing belongs to has gone."""
    thread: ThreadRef = current_thread() if timing.session == state.session else cython.NULL
    if thread:
        move(thread, timing.before, now)
    return thread


@cython.cfunc
def new_compiled(thread: ThreadRef, name: u32, site: Site) -> Compiled:
    compiled = cython.declare(Compiled)
    memset(cython.address(compiled), 0, cython.sizeof(Compiled))
    compiled.event = thread.tally.summary.id
    compiled.name = name
    compiled.function = published(site.function)
    compiled.line = site.line
    return compiled


@cython.cfunc
def write_compiled(thread: ThreadRef, compiled: Compiled, start: i64, end: i64) -> cython.void:
    text: TextRef = clear_text(cython.address(thread.text))
    put(text, b'"cat":"compile",')
    put_bytes(text, cython.cast(Literal, cython.address(compiled)), cython.sizeof(Compiled))
    write_mark(thread, PHASE_COMPILE, current_track(thread), start, end)


@cython.cfunc
def finish_compiling(timing: TimingRef, failed: cython.bint) -> cython.void:
    now: i64 = ticks_now()
    thread: ThreadRef = stop_timing(timing, now)
    if not thread:
        return
    site: Site = user_site()
    if timing.before.cause > timing.cause:
        what: u32 = timing.counter.id
        blame(thread, placed_at(new_culprit(timing.cause, now - timing.start, what), site))
    if not state.compile:
        return
    compiled: Compiled = new_compiled(thread, timing.counter.id, site)
    if CAUSE_IMPORT <= timing.before.cause <= CAUSE_REGEX:
        compiled.within = timing.before.counter.id
    compiled.failed = failed
    compiled.indirect = timing.cause == CAUSE_IMPORT and called_through_library()
    compiled.repeat = timing.repeat
    write_compiled(thread, compiled, timing.start, now)


@cython.cfunc
def timed_builtin(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    patch: PatchRef = patch_of(builtin)
    timing = cython.declare(Timing)
    start_timing(cython.address(timing), patch.name, patch.cause)
    result: Raw = patch.original(builtin, arguments, count, keywords)
    finish_compiling(cython.address(timing), not result)
    return result


@cython.cfunc
def timed_import(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    name: Raw = arguments[0] if PyVectorcall_NARGS(count) else cython.NULL
    if not name or not PyUnicode_Check(name) or PyDict_GetItem(PyImport_GetModuleDict(), name):
        return call_original(hook, arguments, count, keywords)
    timing = cython.declare(Timing)
    start_timing(cython.address(timing), counter_name(b"Import:", name, ORIGIN_COUNTER), CAUSE_IMPORT)
    module: Raw = call_original(hook, arguments, count, keywords)
    finish_compiling(cython.address(timing), not module)
    if module:
        announce_module(cython.cast(object, name), cython.cast(object, module))
    return module


@cython.cfunc
def compiled_before(pattern: Raw, flags: Raw) -> cython.bint:
    """Only hashes are remembered, and not in the spool: a pattern may hold a secret."""
    if not ((PyUnicode_CheckExact(pattern) or PyBytes_CheckExact(pattern)) and PyLong_CheckExact(flags)):
        return False
    code: u64 = cython.cast(u64, PyObject_Hash(pattern)) + (cython.cast(u64, PyObject_Hash(flags)) << 32)
    mark: u32 = code >> 32 or 1
    slot: u64
    for slot in range(code % REMEMBERED_PATTERNS, code % REMEMBERED_PATTERNS + 16):
        if state.patterns[slot % REMEMBERED_PATTERNS] == mark:
            return True
        if not state.patterns[slot % REMEMBERED_PATTERNS]:
            break
    state.patterns[slot % REMEMBERED_PATTERNS] = mark  # In a full table it takes another's place.
    return False


@cython.cfunc
def timed_regex(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    timing = cython.declare(Timing)
    start_timing(cython.address(timing), state.fixed[NAME_REGEX], CAUSE_REGEX)
    timing.repeat = PyVectorcall_NARGS(count) == 2 and compiled_before(arguments[0], arguments[1])
    pattern: Raw = call_original(hook, arguments, count, keywords)
    finish_compiling(cython.address(timing), not pattern)
    return pattern


@cython.cfunc
def finish_evaluation(thread: ThreadRef, failed: cython.bint) -> cython.void:
    if thread and thread.evaluating.session:
        finish_compiling(cython.address(thread.evaluating), failed)
        thread.evaluating.session = 0
        state.evaluations -= 1
        update_frame_hook()


@cython.cfunc
def end_evaluation(code: Raw) -> cython.void:
    """The code of the text as a whole is the last to be made, and the first to run."""
    thread: ThreadRef = joined_thread()
    if (
        thread != cython.NULL
        and thread.evaluating.session != 0
        and thread.place.counter == thread.evaluating.counter
        and PyUnicode_CompareWithASCIIString(cython.cast(CodeRef, code).co_name, b"<module>") == 0
    ):
        finish_evaluation(thread, False)


@cython.cfunc
def on_code_event(event: cython.int, code: Raw) -> cython.int:
    if event == 0:  # PY_CODE_EVENT_CREATE
        end_evaluation(code)
    return 0


@cython.cfunc
def timed_evaluation(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """The real `exec` or `eval` does all the work. The timer ends when its code is ready."""
    patch: PatchRef = patch_of(builtin)
    is_text: cython.bint = PyVectorcall_NARGS(count) > 0 and not PyCode_Check(arguments[0])
    thread: ThreadRef = current_thread() if is_text else cython.NULL
    if not thread:
        return patch.original(builtin, arguments, count, keywords)
    # A finalizer or a codec may evaluate text in the middle of a compile.
    outer: Timing = thread.evaluating
    session: u32 = state.session
    start_timing(cython.address(thread.evaluating), state.fixed[NAME_COMPILE_EVAL], CAUSE_COMPILE)
    state.evaluations += 1
    update_frame_hook()
    result: Raw = patch.original(builtin, arguments, count, keywords)
    thread = current_thread() if session == state.session else cython.NULL
    if thread:
        finish_evaluation(thread, not result)
        thread.evaluating = outer
    return result


@cython.cfunc
def noted_class(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """A class made while serving an event is worth a finding. Its time is the program's own."""
    start: i64 = slice_boundary(joined_thread())
    session: u32 = state.session
    result: Raw = patch_of(builtin).original(builtin, arguments, count, keywords)
    thread: ThreadRef = joined_thread() if session == state.session else cython.NULL
    if thread != cython.NULL and thread.tally.summary.id != 0 and thread.place.cause > CAUSE_REGEX:
        end: i64 = slice_boundary(thread)
        write_compiled(thread, new_compiled(thread, NAME_CLASS_CREATE, user_site()), start, end)
    return result
