"""The shadow stack, which every call and return of the program goes through.

Its clock is the thread's less `skipped`, the time lost to collections and to idling between events.
The stack is checked against the real one at each return, and rebuilt from it when they differ.
"""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    FrameRef,
    MethodDefRef,
    Raw,
    frame_code,
    frame_is_incomplete,
    frame_previous,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    NATIVE_CACHE_SLOTS,
    ORIGIN_OWN,
    Call,
    CallRef,
    EdgeRef,
    NameRef,
    NativeName,
    NativeNameRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import (
    Address,
    Addresses,
    calloc,
    free,
    i64,
    malloc,
    rarely,
    realloc,
    u64,
)

from vmtrace.recorder.core.booking import book_gap
from vmtrace.recorder.core.edges import edge_slot, new_edge, touch_edge
from vmtrace.recorder.core.names import name_of_code, name_of_native
from vmtrace.recorder.core.slices import write_call_slice
from vmtrace.recorder.core.state import give_up, state, ticks_now

# In place of a start time: vmtrace's own frames share their caller's edge and count nothing.
TRANSPARENT = cython.declare(i64, -1)


@cython.cfunc
def grow_stack(thread: ThreadRef) -> cython.bint:
    depth: u64 = thread.top - thread.stack
    capacity: u64 = 2 * depth + 64
    stack: CallRef = cython.cast(CallRef, realloc(thread.stack, capacity * cython.sizeof(Call)))
    if not stack:
        return False
    thread.stack = stack
    thread.top = stack + depth
    thread.stack_end = stack + capacity - 1
    return True


@cython.cfunc
@cython.inline
def charge_top(thread: ThreadRef, now: i64) -> cython.void:
    elapsed: i64 = now - thread.skipped - thread.last
    if elapsed > 0:
        thread.top.edge.self_ticks += elapsed
        thread.last += elapsed


@cython.cfunc
@cython.inline
def call_time(thread: ThreadRef) -> i64:
    """Read the clock and charge the running function. After a long gap, first find out what filled it."""
    now: i64 = ticks_now()
    if rarely(now - thread.skipped - thread.last > state.long_ticks):
        book_gap(thread, now)
    charge_top(thread, now)
    return now


@cython.cfunc
@cython.inline
def push_frame(thread: ThreadRef, edge: EdgeRef, token: Address, code: Address, start: i64) -> cython.void:
    if rarely(thread.top == thread.stack_end) and not grow_stack(thread):
        give_up()
        return
    top: CallRef = thread.top + 1
    top.edge = edge
    top.token = token
    top.code = code
    top.start = start
    thread.top = top


@cython.cfunc
@cython.inline
def push_call(thread: ThreadRef, name: NameRef, token: Address, code: Address, now: i64) -> EdgeRef:
    """Returns the edge on which to count the call."""
    caller: NameRef = thread.top.edge.callee
    edge: EdgeRef = edge_slot(thread, caller, name)[0]
    if rarely(not edge):
        if name.origin == ORIGIN_OWN:
            push_frame(thread, thread.top.edge, token, code, TRANSPARENT)
            return cython.address(thread.root)
        edge = new_edge(thread, caller, name)
    touch_edge(thread, edge)
    if edge.depth[0]:
        edge.recursive += 1
    else:
        edge.entered = thread.last
    edge.depth[0] += 1
    push_frame(thread, edge, token, code, now)
    return edge


@cython.cfunc
@cython.inline
def pop_call(thread: ThreadRef, now: i64) -> cython.void:
    top: CallRef = thread.top
    edge: EdgeRef = top.edge
    if not rarely(top.start == TRANSPARENT):
        edge.depth[0] -= 1
        if not edge.depth[0]:
            edge.total_ticks += thread.last - edge.entered
            edge.entered = 0
        if rarely(state.timers):
            write_call_slice(thread, now)
    thread.top = top - 1
    touch_edge(thread, thread.top.edge)


@cython.cfunc
def pop_all_calls(thread: ThreadRef, now: i64) -> cython.void:
    charge_top(thread, now)
    while thread.top != thread.stack:
        pop_call(thread, now)


@cython.cfunc
def rebuild_stack(thread: ThreadRef, innermost: FrameRef, now: i64) -> cython.void:
    """Mirror the real frames. They were counted when they were entered, or were never seen entering."""
    charge_top(thread, now)
    count: i64 = 0
    frame: FrameRef = innermost
    while frame:
        count += not frame_is_incomplete(frame)
        frame = frame_previous(frame)
    codes: Addresses = cython.cast(Addresses, malloc((count + 1) * cython.sizeof(Address)))
    if not codes:
        give_up()
        return
    position: i64 = count
    frame = innermost
    while frame:
        if not frame_is_incomplete(frame):
            position -= 1
            codes[position] = frame_code(frame)
        frame = frame_previous(frame)
    depth: i64 = thread.top - thread.stack
    kept: i64 = 0
    level: i64
    for level in range(1, depth + 1):
        if thread.stack[level].token != thread.stack[level].code:
            continue  # A native call has no frame. It lasts as long as the frames inside it.
        if position == count or thread.stack[level].token != codes[position]:
            break
        position += 1
        kept = level
    while thread.top > thread.stack + kept:
        pop_call(thread, now)
    while position < count:
        code: Raw = cython.cast(Raw, codes[position])
        edge: EdgeRef = push_call(thread, name_of_code(code), code, code, now)
        if edge.depth[0] > 1:
            edge.recursive -= 1
        position += 1
    free(codes)


@cython.cfunc
@cython.inline
def enter_code(thread: ThreadRef, code: Raw, resumed: cython.bint) -> cython.void:
    name: NameRef = name_of_code(code)
    edge: EdgeRef = push_call(thread, name, code, code, call_time(thread))
    edge.count += 1
    if resumed:
        edge.resumes += 1


@cython.cfunc
def cached_native_name(thread: ThreadRef, function: Raw, definition: MethodDefRef) -> NameRef:
    if not thread.natives:
        thread.natives = cython.cast(NativeNameRef, calloc(NATIVE_CACHE_SLOTS, cython.sizeof(NativeName)))
        if not thread.natives:
            return name_of_native(function, definition)
    entry: NativeNameRef = thread.natives + (cython.cast(u64, definition) >> 5) % NATIVE_CACHE_SLOTS
    if rarely(entry.definition != definition or entry.text != definition.ml_name):
        entry.definition = definition
        entry.text = definition.ml_name
        entry.name = name_of_native(function, definition)
    return entry.name


@cython.cfunc
@cython.inline
def enter_native(thread: ThreadRef, function: Raw, definition: MethodDefRef) -> cython.void:
    if rarely(thread.top.start == TRANSPARENT) and thread.top.token != thread:
        return  # Called by vmtrace's own Python.
    name: NameRef = cached_native_name(thread, function, definition)
    code: Address = thread.top.code
    edge: EdgeRef = push_call(thread, name, definition, code, call_time(thread))
    edge.count += 1


@cython.cfunc
@cython.inline
def leave_native(thread: ThreadRef, definition: MethodDefRef) -> cython.void:
    if thread.top.token == definition:
        pop_call(thread, call_time(thread))


@cython.cfunc
def pause_calls(thread: ThreadRef, now: i64) -> cython.void:
    """Stop the clock of the running functions. Finalizers that run meanwhile have no caller."""
    charge_top(thread, now)
    thread.pause_last = thread.last
    push_frame(thread, cython.address(thread.root), thread, thread.top.code, TRANSPARENT)


@cython.cfunc
def resume_calls(thread: ThreadRef, now: i64) -> cython.void:
    if thread.top.token == thread:
        pop_call(thread, now)
        thread.last = thread.pause_last
        thread.skipped = now - thread.last
