# State of the whole process that is not in the spool.

from libc.stdint cimport uintptr_t

from vmtrace.recorder.core.interpreter cimport PyMethodDef, Raw, TypeRef, Vectorcall
from vmtrace.recorder.core.layout cimport (
    BlockRef, HeaderRef, NameRef, NameSlots, Row, Site, Table, TallyRef, Text, ThreadRef
)
from vmtrace.recorder.core.system cimport (
    Address, Chars, i64, pthread_key_t, pthread_mutex_t, shared_double, shared_i64, shared_u32, u32, u64
)

cdef enum:
    CYCLE_CLOCK = 1
    MONOTONIC_CLOCK
    FAKE_CLOCK

cdef enum:
    REMEMBERED_PAUSES = 4096
    REMEMBERED_SLOW_EVENTS = 256
    REMEMBERED_PATTERNS = 16384

cdef enum:
    STEP_SOON = 1
    STEP_FROM_THREAD
    STEP_AT
    STEP_LATER
    STEP_HANDOFF

ctypedef struct Segment:
    Address memory
    size_t size
    Segment* next
ctypedef Segment* SegmentRef

ctypedef struct Queue:
    BlockRef oldest
    BlockRef newest
    i64 bytes
ctypedef Queue* QueueRef

ctypedef struct Interval:
    i64 start
    i64 end

ctypedef struct Pause:
    shared_i64 start
    shared_i64 end
    u64 event
    Site site
    u32 tid
    u32 generation
ctypedef Pause* PauseRef

# A builtin whose entry point is ours. Its definition comes first, so the builtin leads back here.
ctypedef struct Patch:
    PyMethodDef definition
    PyMethodDef* original_definition
    Vectorcall original
    NameRef name
    u32 cause
    TypeRef owner
    Patch* next
ctypedef Patch* PatchRef

ctypedef struct Spool:
    u32 session
    HeaderRef header
    SegmentRef segments
    BlockRef unused
    BlockRef free_blocks[32]
    BlockRef names
    BlockRef kept_chunk
    Queue recent
    Queue kept
    i64 bytes
    shared_i64 slice_bytes
    i64 failed_at
    u64 sequence
    bint evicting
    Table lost
    Table dropped
    Table aside  # As Row.aside, for the main thread of a process that may turn out to be one event.
    TallyRef newest_event
    ThreadRef threads
    u64 slow_count
    Interval slow[256]
    shared_i64 pause_count
    shared_i64 pausing_since
    u64 serials
    u64 salt
    u32 tracks
    char path[4352]

ctypedef struct State:
    # Read on every call, and rarely written.
    shared_u32 session
    u32 clock
    i64 long_ticks
    Py_ssize_t code_slot
    bint timers
    shared_u32 active
    shared_u32 forked
    bint runtime_stats
    bint gc
    bint compile
    bint functions
    bint native
    i64 fake_ns
    shared_double ticks_per_ns
    i64 keep_slower_than_ns
    i64 max_bytes
    i64 min_slice_ns
    i64 max_depth
    i64 switch_interval_ns
    Address next_evaluator
    bint frame_hook_installed
    int code_watcher
    int evaluations
    int stood_down
    pthread_key_t exit_key
    PatchRef lock_patches
    NameRef fixed[64]
    Text folder
    Text description
    Text own_root
    Text standard_root
    Text scripts_root
    Text included
    Text excluded
    Row spare_row
    char padding[64]
    pthread_mutex_t mutex
    uintptr_t lock  # The token of the thread that holds the mutex.
    u32 lock_depth
    Text scratch
    NameSlots name_slots
    u32 name_slot_count
    u32 name_count
    i64 name_bytes
    Pause pauses[4096]
    u32 patterns[16384]
