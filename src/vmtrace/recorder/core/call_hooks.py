"""Feed the shadow stack: from `sys.monitoring`, or on 3.11 from the frame evaluator and the profile slot."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    CO_ASYNC_GENERATOR,
    CO_COROUTINE,
    CO_GENERATOR,
    PY_VERSION_HEX,
    BuiltinRef,
    CodeRef,
    DescriptorRef,
    FrameEvaluator,
    FrameRef,
    MethodDefRef,
    Py_NewRef,
    Py_None,
    Py_TYPE,
    PyCFunction_Check,
    PyFunction_Type,
    PyInterpreterState_ThreadHead,
    PyMethodDescr_Type,
    PyThreadState_Get,
    PyThreadState_Next,
    PyTrace_C_CALL,
    PyTrace_C_EXCEPTION,
    PyTrace_C_RETURN,
    PyTrace_CALL,
    PyTrace_RETURN,
    Raw,
    RawArray,
    ThreadStateRef,
    _PyInterpreterState_GetEvalFrameFunc,
    _PyInterpreterState_SetEvalFrameFunc,
    at_recursion_limit,
    current_frame,
    frame_code,
    frame_is_generator,
    frame_is_incomplete,
    frame_previous,
    frame_progress,
    set_profile_function,
)
from cython.cimports.vmtrace.recorder.core.layout import LOST_DEEP_CALLS, LOST_NATIVE_CALLS, ThreadRef
from cython.cimports.vmtrace.recorder.core.system import (
    Address,
    Chars,
    i64,
    rarely,
    stack_limit,
    stack_pointer,
    this_thread,
)

from vmtrace.recorder.core.calls import (
    call_time,
    enter_code,
    enter_native,
    leave_native,
    pop_call,
    rebuild_stack,
)
from vmtrace.recorder.core.compiling import end_evaluation
from vmtrace.recorder.core.proxies import callback
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.tables import add_lost
from vmtrace.recorder.core.threads import current_thread, join_recording, joined_thread

if TYPE_CHECKING:
    from typing import Any


@cython.cfunc
@cython.inline
def on_entry(code: Raw, resumed: cython.bint) -> Raw:
    thread: ThreadRef = joined_thread()
    if rarely(not thread):
        thread = join_recording(frame_previous(current_frame(PyThreadState_Get())))
    if thread:
        enter_code(thread, code, resumed)
    return Py_NewRef(Py_None)


@cython.cfunc
def on_start(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    return on_entry(arguments[0], False)


@cython.cfunc
def on_resume(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    return on_entry(arguments[0], True)


@cython.cfunc
def leave_unexpected(thread: ThreadRef, now: i64) -> cython.void:
    frame: FrameRef = current_frame(PyThreadState_Get())
    rebuild_stack(thread, frame, now)
    if frame and thread.top.token == frame_code(frame) and not frame_is_incomplete(frame):
        pop_call(thread, now)


@cython.cfunc
def on_exit(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    thread: ThreadRef = current_thread()
    if thread:
        now: i64 = call_time(thread)
        if rarely(thread.top.token != arguments[0]):
            leave_unexpected(thread, now)
        else:
            pop_call(thread, now)
    return Py_NewRef(Py_None)


@cython.cfunc
@cython.inline
def definition_of(function: Raw) -> MethodDefRef:
    """Of a builtin function or method, as cProfile counts them; NULL for anything else."""
    if Py_TYPE(function) == cython.address(PyMethodDescr_Type):
        return cython.cast(DescriptorRef, function).d_method
    if Py_TYPE(function) == cython.address(PyFunction_Type) or not PyCFunction_Check(function):
        return cython.NULL
    return cython.cast(BuiltinRef, function).m_ml


@cython.cfunc
def on_native_call(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    definition: MethodDefRef = definition_of(arguments[2])
    thread: ThreadRef = current_thread() if definition else cython.NULL
    if thread:
        enter_native(thread, arguments[2], definition)
    return Py_NewRef(Py_None)


@cython.cfunc
def on_native_exit(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    definition: MethodDefRef = definition_of(arguments[2])
    thread: ThreadRef = joined_thread()
    if thread and definition:
        leave_native(thread, definition)
    return Py_NewRef(Py_None)


def monitoring_callbacks() -> "dict[str, Any]":
    """By the name of the event."""
    callbacks: dict[str, Any] = {"PY_START": callback(on_start)}
    callbacks["PY_RESUME"] = callbacks["PY_THROW"] = callback(on_resume)
    callbacks["PY_RETURN"] = callbacks["PY_YIELD"] = callbacks["PY_UNWIND"] = callback(on_exit)
    if state.native:
        callbacks["CALL"] = callback(on_native_call)
        callbacks["C_RETURN"] = callbacks["C_RAISE"] = callback(on_native_exit)
    return callbacks


@cython.cfunc
def on_profile(unused: Raw, frame_object: Raw, event: cython.int, function: Raw) -> cython.int:
    thread: ThreadRef = joined_thread()
    if not thread:
        if not (state.active or state.forked):
            set_profile_function(PyThreadState_Get(), cython.NULL)
    elif event == PyTrace_C_CALL:
        if state.native:
            enter_native(thread, function, cython.cast(BuiltinRef, function).m_ml)
    elif event in (PyTrace_C_RETURN, PyTrace_C_EXCEPTION):
        leave_native(thread, cython.cast(BuiltinRef, function).m_ml)
    elif rarely(thread.too_deep):
        frame: FrameRef = current_frame(PyThreadState_Get())
        if event == PyTrace_CALL:
            enter_code(thread, frame_code(frame), frame_progress(frame) > 0)
        elif event == PyTrace_RETURN and thread.top.token == frame_code(frame):
            pop_call(thread, call_time(thread))
    return 0


@cython.cfunc
def borrow_profile_slot(thread: ThreadRef, interpreter_thread: ThreadStateRef) -> cython.bint:
    """The program's own profiler comes first. Ours moves back in when that has gone."""
    if not interpreter_thread.c_profilefunc:
        set_profile_function(interpreter_thread, cython.cast(Address, on_profile))
    if interpreter_thread.c_profilefunc == cython.cast(Address, on_profile):
        return True
    if state.native and not thread.lost_natives:
        thread.lost_natives = True
        add_lost(LOST_NATIVE_CALLS, 1)
    return False


@cython.cfunc
def update_frame_hook() -> cython.void:
    if PY_VERSION_HEX >= 0x030C0000:
        return
    interpreter: Address = PyThreadState_Get().interp
    installed: Address = _PyInterpreterState_GetEvalFrameFunc(interpreter)
    recording: cython.bint = state.active or state.forked
    if recording and (state.functions or state.evaluations) and not state.stood_down:
        # Another tool that chained to ours must not be chained to in turn.
        if not state.frame_hook_installed:
            state.next_evaluator = installed
            state.frame_hook_installed = True
            _PyInterpreterState_SetEvalFrameFunc(interpreter, cython.cast(Address, evaluate_frame))
    elif installed == cython.cast(Address, evaluate_frame):
        state.frame_hook_installed = False
        _PyInterpreterState_SetEvalFrameFunc(interpreter, state.next_evaluator)


@cython.cfunc
def stack_is_low() -> cython.bint:
    """The hook makes every call recurse in C. It may use a quarter of the stack."""
    if not this_thread.stack_floor:
        limit: Chars = stack_limit()
        allowance: i64 = min((stack_pointer() - limit) // 4, 2 << 20) if limit else 100_000
        this_thread.stack_floor = stack_pointer() - allowance
    return stack_pointer() < this_thread.stack_floor


@cython.cfunc
def evaluate_without_hook(interpreter_thread: ThreadStateRef, frame: FrameRef, throw: cython.int) -> Raw:
    """Let CPython inline deeper calls again, and follow this thread's through the profile slot."""
    thread: ThreadRef = joined_thread() if state.functions else cython.NULL
    if thread:
        thread.too_deep = borrow_profile_slot(thread, interpreter_thread)
        first: ThreadStateRef = PyInterpreterState_ThreadHead(interpreter_thread.interp)
        if not thread.too_deep or PyThreadState_Next(first):
            add_lost(LOST_DEEP_CALLS, 1)
    state.stood_down += 1
    update_frame_hook()
    result: Raw = cython.cast(FrameEvaluator, state.next_evaluator)(interpreter_thread, frame, throw)
    state.stood_down -= 1
    update_frame_hook()
    thread = joined_thread()
    if thread:
        thread.too_deep = False
    if not state.native and interpreter_thread.c_profilefunc == cython.cast(Address, on_profile):
        set_profile_function(interpreter_thread, cython.NULL)
    return result


@cython.cfunc
@cython.inline
def enter_frame(thread: ThreadRef, interpreter_thread: ThreadStateRef, frame: FrameRef) -> cython.bint:
    code: Raw = frame_code(frame)
    flags: cython.int = cython.cast(CodeRef, code).co_flags
    # Calling a generator function runs a frame that only makes the generator.
    if flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) and not frame_is_generator(frame):
        return False
    if rarely(at_recursion_limit(interpreter_thread)):
        return False
    caller: FrameRef = current_frame(interpreter_thread)
    # Frames from before the hook was installed return without a word.
    if rarely(thread.top.code != (frame_code(caller) if caller else cython.NULL)):
        rebuild_stack(thread, caller, ticks_now())
    if rarely(state.native):
        borrow_profile_slot(thread, interpreter_thread)
    enter_code(thread, code, frame_progress(frame) >= 0)
    return True


@cython.cfunc
def evaluate_frame(interpreter_thread: ThreadStateRef, frame: FrameRef, throw: cython.int) -> Raw:
    code: Raw = frame_code(frame)
    if rarely(state.evaluations):
        end_evaluation(code)
    if rarely(this_thread.hook_depth > 16) and rarely(stack_is_low()):
        return evaluate_without_hook(interpreter_thread, frame, throw)
    thread: ThreadRef = current_thread() if state.functions else cython.NULL
    entered: cython.bint = thread != cython.NULL and enter_frame(thread, interpreter_thread, frame)
    this_thread.hook_depth += 1
    result: Raw = cython.cast(FrameEvaluator, state.next_evaluator)(interpreter_thread, frame, throw)
    this_thread.hook_depth -= 1
    thread = joined_thread()
    if entered and thread:
        now: i64 = call_time(thread)
        if rarely(thread.top.token != code):
            rebuild_stack(thread, current_frame(interpreter_thread), now)
        else:
            pop_call(thread, now)
    return result


def follow_frames() -> None:
    """On 3.11, install or remove the frame hook, as the recording's settings require."""
    update_frame_hook()
    thread: ThreadRef = current_thread()
    if thread and state.native and PY_VERSION_HEX < 0x030C0000:
        borrow_profile_slot(thread, PyThreadState_Get())
