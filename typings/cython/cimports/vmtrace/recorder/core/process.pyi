# Generated from process.pxd by tools/make_stubs.py.
from typing import Any, TypeAlias

from cython import Pointee

from cython.cimports.vmtrace.recorder.core.interpreter import PyMethodDef, Raw, TypeRef, Vectorcall
from cython.cimports.vmtrace.recorder.core.layout import BlockRef, HeaderRef, NameRef, NameSlots, Row, Site, Table, TallyRef, Text, ThreadRef
from cython.cimports.vmtrace.recorder.core.system import Address, Chars, i64, pthread_key_t, pthread_mutex_t, shared_double, shared_i64, shared_u32, u32, u64
CYCLE_CLOCK: int
MONOTONIC_CLOCK: int
FAKE_CLOCK: int
REMEMBERED_PAUSES: int
REMEMBERED_SLOW_EVENTS: int
REMEMBERED_PATTERNS: int
STEP_SOON: int
STEP_FROM_THREAD: int
STEP_AT: int
STEP_LATER: int
STEP_HANDOFF: int
class Segment(Pointee):
    memory: Address
    size: int
    next: Segment
SegmentRef: TypeAlias = Segment
class Queue(Pointee):
    oldest: BlockRef
    newest: BlockRef
    bytes: int
QueueRef: TypeAlias = Queue
class Interval(Pointee):
    start: int
    end: int
class Pause(Pointee):
    start: int
    end: int
    event: int
    site: Site
    tid: int
    generation: int
PauseRef: TypeAlias = Pause
class Patch(Pointee):
    definition: PyMethodDef
    original_definition: PyMethodDef
    original: Vectorcall
    name: NameRef
    cause: int
    owner: TypeRef
    next: Patch
PatchRef: TypeAlias = Patch
class Spool(Pointee):
    session: int
    header: HeaderRef
    segments: SegmentRef
    unused: BlockRef
    free_blocks: BlockRef
    names: BlockRef
    kept_chunk: BlockRef
    recent: Queue
    kept: Queue
    bytes: int
    slice_bytes: int
    failed_at: int
    sequence: int
    evicting: int
    lost: Table
    dropped: Table
    aside: Table
    newest_event: TallyRef
    threads: ThreadRef
    slow_count: int
    slow: Interval
    pause_count: int
    pausing_since: int
    serials: int
    salt: int
    tracks: int
    path: Any
class State(Pointee):
    session: int
    clock: int
    long_ticks: int
    code_slot: int
    timers: int
    active: int
    forked: int
    runtime_stats: int
    gc: int
    compile: int
    functions: int
    native: int
    fake_ns: int
    ticks_per_ns: float
    keep_slower_than_ns: int
    max_bytes: int
    min_slice_ns: int
    max_depth: int
    switch_interval_ns: int
    next_evaluator: Address
    frame_hook_installed: int
    code_watcher: int
    evaluations: int
    stood_down: int
    exit_key: int
    lock_patches: PatchRef
    fixed: NameRef
    folder: Text
    description: Text
    own_root: Text
    standard_root: Text
    scripts_root: Text
    included: Text
    excluded: Text
    spare_row: Row
    padding: Any
    mutex: int
    lock: int
    lock_depth: int
    scratch: Text
    name_slots: NameSlots
    name_slot_count: int
    name_count: int
    name_bytes: int
    pauses: Pause
    patterns: Any
