# The spool: a file of blocks, each of which says what it holds. The writer scans them and never
# follows a pointer. Times are ticks of the recording's clock. Only the same build reads a spool.

from vmtrace.recorder.core.system cimport Address, Chars, Indexes, Literal, i64, shared_i64, shared_u32, u32, u64

cdef enum:
    SPOOL_VERSION = 1
    CHUNK_BYTES = 32768
    FUNCTION_ROWS = 12
    NATIVE_CACHE_SLOTS = 512
    REMEMBERED_STEPS = 16
    REMEMBERED_BURSTS = 8
    SUMMED_CULPRITS = 8

cdef enum:
    BLOCK_FREE = 1
    BLOCK_HEADER
    BLOCK_NAMES
    BLOCK_RECORDS
    BLOCK_SLICES
    BLOCK_EDGES
    BLOCK_THREAD
    BLOCK_TALLY
    BLOCK_LABEL
    BLOCK_COUNTERS
    BLOCK_FUNCTIONS
    BLOCK_CAUSES
    BLOCK_HELPED
    BLOCK_LOST
    BLOCK_ASIDE
    BLOCK_DROPPED

# The ids of the names that every spool has. Causes come first, in order of precedence.
cdef enum:
    CAUSE_GC = 1
    CAUSE_STALLED
    CAUSE_IMPORT
    CAUSE_COMPILE
    CAUSE_REGEX
    CAUSE_AWAIT
    CAUSE_BLOCKING
    CAUSE_PYTHON
    CAUSE_NESTED
    CAUSES  # As a cause: unknown, because the process died before it could be asked.
    NAME_EXECUTION
    NAME_AWAIT
    NAME_NESTED
    NAME_GC_MINOR
    NAME_GC_MAJOR
    NAME_COMPILE_SOURCE
    NAME_COMPILE_EVAL
    NAME_UNMARSHAL
    NAME_REGEX
    NAME_CLASS_CREATE
    NAME_IDLE
    NAME_OTHER
    NAME_TASK
    NAME_LOOP
    NAME_GIL
    NAME_POOL
    NAME_GENERATION_0
    NAME_GENERATION_1
    NAME_GENERATION_2
    LOST_STOPPED
    LOST_OLDEST_EVENTS
    LOST_OLDEST_RECORDS
    LOST_FAST_EVENTS
    LOST_FAST_RECORDS
    LOST_SLICES
    LOST_FILTERED_SLICES
    LOST_NAMES
    LOST_DEEP_CALLS
    LOST_NATIVE_CALLS
    FIXED_NAMES

cdef enum:
    KIND_SPAN = 1
    KIND_REQUEST
    KIND_TEST
    KIND_SCRIPT
    KIND_STARTUP
    KIND_OUTSIDE
    KIND_BACKGROUND
    KIND_DROPPED

# What a name is. Code comes first, from the most to the least likely to be the user's.
cdef enum:
    ORIGIN_USER = 1
    ORIGIN_LIBRARY
    ORIGIN_STANDARD
    ORIGIN_MACHINERY
    ORIGIN_OWN
    ORIGIN_NATIVE
    ORIGIN_TIMER
    ORIGIN_COUNTER

cdef enum:
    PHASE_COMPILE = 1
    PHASE_DUMP = 68
    PHASE_COUNTER = 67
    PHASE_COMPLETE = 88
    PHASE_ASYNC = 98
    PHASE_INSTANT = 105
    PHASE_METADATA = 77
    PHASE_FLOW_START = 115
    PHASE_FLOW_END = 102

ctypedef struct Block:
    u32 kind
    u32 size
    u32 used
    u64 owner
    u64 sequence
    Block* next
    shared_i64 open_event  # Its id. Any thread may look, also after the block has gone to another use.
    i64 padding[2]
ctypedef Block* BlockRef

# Followed by JSON that describes the process and the settings.
ctypedef struct Header:
    char magic[8]
    u32 version
    u32 pid
    u32 main_tid
    u32 description_length
    i64 first_ticks
    i64 first_ns
    shared_i64 last_ticks
    i64 last_ns
    i64 keep_slower_than_ns
    i64 ended
    bint has_events
    bint serves  # Some of the events are requests or tests.
    bint has_counters
ctypedef Header* HeaderRef

# Followed by the name and the file, each escaped for JSON and ended by a NUL.
ctypedef struct Name:
    Name* next
    u64 hash
    u32 id
    shared_u32 session
    u32 origin
    u32 line
    u32 length
    u32 file_length
    bint filtered
    bint takes_lock
ctypedef Name* NameRef
ctypedef Name** NameSlots

ctypedef struct Site:
    NameRef function
    u32 line

ctypedef struct Row:
    u32 name
    u32 open
    i64 count
    i64 ticks
    i64 aside  # Of a function: the part of its time whose cause is not `python`.
ctypedef Row* RowRef

ctypedef struct Table:
    BlockRef block
    RowRef rows
    Indexes index
    u32 length
    u32 capacity
    u32 kind
    u64 owner
ctypedef Table* TableRef

ctypedef struct Culprit:
    i64 ticks
    u64 event
    u32 cause
    u32 what
    u32 function
    u32 line
    u32 tid
    bint bound
ctypedef Culprit* CulpritRef

# Followed by `text_length` bytes of JSON, of which the first `label_length` hold `cat` and `name`.
# In a dump, a Summary and the rows and culprits that it counts come before the JSON.
ctypedef struct Record:
    u32 size
    u32 tid
    u32 text_length
    unsigned short label_length
    char phase
    char lasting
    i64 start
    i64 end
ctypedef Record* RecordRef

# Follows the category in the text of a PHASE_COMPILE record. These are too many to format while recording.
ctypedef struct Compiled:
    u64 event
    u32 name
    u32 function
    u32 line
    u32 within
    char failed
    char indirect
    char repeat

ctypedef struct Summary:
    u64 id
    i64 idle
    i64 awaited
    i64 nested
    i64 no_cpu  # The part of the cause python in which the thread was ready, with no CPU to run on.
    u32 counters
    u32 functions
    u32 causes
    u32 culprits
    u32 kind
    char overlaps
    char unfinished
ctypedef Summary* SummaryRef

ctypedef struct Slice:
    i64 start
    i64 end
    u32 name
    u32 tid
ctypedef Slice* SliceRef

# One caller's calls to one function on one thread. A call touches only the first cache line.
ctypedef struct Edge:
    NameRef caller
    NameRef callee
    i64 count
    i64 self_ticks
    i64 total_ticks
    i64 entered
    Indexes depth
    u32 own_depth
    u32 epoch
    i64 resumes
    i64 recursive
    i64 epoch_count
    i64 epoch_ticks
    i64 startup_count
    i64 startup_ticks
    Edge* next_touched
    u32 caller_name
    u32 callee_name
ctypedef Edge* EdgeRef
ctypedef Edge** EdgeSlots

ctypedef struct Call:
    EdgeRef edge
    Address token
    Address code
    i64 start
ctypedef Call* CallRef

# A weak reference to a top-level event.
ctypedef struct EventKey:
    Address tally
    u64 id
    u32 session
    u32 tid

# The tables of a dump that is still open.
ctypedef struct Tally:
    Summary summary
    u64 serial
    i64 start
    i64 suspended_at
    shared_i64 behind_loop
    i64 longest_wait
    i64 queued
    i64 helpers_no_cpu
    i64 last_helped_at
    Address home
    u32 tid
    u32 label_length
    u32 children
    u32 open_timers
    u32 waiting_timer
    bint running
    EventKey parent
    Tally* newer
    Tally* older
    BlockRef label
    Table counters
    Table functions
    Table causes
    Table helped
    Culprit culprits[10]
    Culprit helped_culprits[10]
    Culprit sums[8]
ctypedef Tally* TallyRef

# Where a thread's time is going. Each timer and event makes a new place, with a new serial.
ctypedef struct Place:
    EventKey event
    NameRef counter
    u64 serial
    u32 cause
ctypedef Place* PlaceRef

ctypedef struct Timing:
    Place before
    NameRef counter
    i64 start
    u32 cause
    u32 session
    bint repeat
ctypedef Timing* TimingRef

ctypedef struct Text:
    Chars data
    size_t length
    size_t capacity
    bint failed
ctypedef Text* TextRef

ctypedef struct Work:
    i64 start
    i64 end
    i64 longest
    i64 blocking
    i64 python
    u64 event
    Culprit culprit
ctypedef Work* WorkRef

# The CPU time that a thread used between two moments.
ctypedef struct Burst:
    i64 start
    i64 end
    i64 used
ctypedef Burst* BurstRef

ctypedef struct NativeName:
    Address definition
    Literal text
    NameRef name
ctypedef NativeName* NativeNameRef

ctypedef struct Thread:
    # Function stats. Their clock is the thread's, less `skipped`.
    CallRef top
    CallRef stack_end
    EdgeSlots slots
    u64 slot_mask
    i64 last
    i64 skipped
    u32 epoch
    u32 tid
    EdgeRef touched
    CallRef stack
    Edge root
    EdgeSlots first_edges
    u32 first_edges_length
    u32 edge_count
    BlockRef edges
    NativeNameRef natives
    bint epoch_is_aside  # Its time has a cause of its own, such as an import or a timer.
    bint too_deep
    bint lost_natives
    i64 hottest_ticks
    i64 pause_last
    # Counters.
    u64 serial
    u64 serials
    Place place
    TallyRef tally
    TallyRef base
    TallyRef background
    u64 tally_serial
    u32 counter_name
    i64 since
    Timing evaluating
    u64 open_span
    u64 stint
    # The scheduler's view, at the last sample.
    int cpu_clock
    i64 sampled_at
    i64 cpu_ns
    i64 others_sampled_at
    i64 others_cpu_ns
    i64 queued_ns
    i64 queue_sampled_at
    i64 off_cpu_since_queue_sample
    i64 switches
    i64 noted_at
    i64 noted_cpu_ns
    Burst bursts[8]
    u32 burst_count
    i64 in_known_calls  # Since the last sample.
    NameRef blocked_in
    NameRef known_call  # Under way, and may block.
    EdgeRef known_caller
    # The event loop.
    EventKey loop_event
    bint joined_loop
    bint in_step
    bint ready_is_bound
    bint follows_greenlets
    i64 ready
    i64 inherited_ready
    i64 batch_start
    i64 step_end
    Site task_site
    Work work
    Work gil_waits
    Work steps[16]
    u32 step_count
    i64 short_queue_at
    i64 long_turn_start
    i64 long_turn_end
    u32 track
    i64 track_depth
    # Output.
    BlockRef records
    BlockRef slices
    i64 filtered_slices
    i64 lost_slices
    Text text
    u32 label_length
    Thread* next
    bint alive
ctypedef Thread* ThreadRef
