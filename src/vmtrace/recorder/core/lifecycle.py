"""Opening and closing the spool: at the start, at the end, after a fork, and around a nested recording."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    Py_AtExit,
    PyErr_Clear,
    PyThread_get_thread_native_id,
    Raw,
    request_code_slot,
    start_the_world,
    stop_the_world,
    unwatch_code,
    watch_code,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_ASIDE,
    BLOCK_DROPPED,
    BLOCK_HEADER,
    BLOCK_LOST,
    FIXED_NAMES,
    LOST_STOPPED,
    SPOOL_VERSION,
    BlockRef,
    Header,
    HeaderRef,
    TallyRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.process import CYCLE_CLOCK, FAKE_CLOCK, MONOTONIC_CLOCK, Spool
from cython.cimports.vmtrace.recorder.core.system import (
    CLOCK_MONOTONIC,
    CYCLE_CLOCK_SOURCE,
    O_CLOEXEC,
    O_CREAT,
    O_EXCL,
    O_RDONLY,
    O_RDWR,
    Address,
    Literal,
    close_file,
    errno,
    free,
    getpid,
    i64,
    memcpy,
    memset,
    open_file,
    order_writes,
    pthread_atfork,
    pthread_key_create,
    read_file,
    strerror,
    strlen,
    strncmp,
    this_thread,
    u32,
    u64,
    unlink,
)

from vmtrace.recorder.core.blocks import new_block, unmap_spool
from vmtrace.recorder.core.booking import book
from vmtrace.recorder.core.calls import charge_top, pop_all_calls
from vmtrace.recorder.core.compiling import on_code_event
from vmtrace.recorder.core.dumps import LONG_NS, block_data
from vmtrace.recorder.core.names import MAX_NAME_CHARACTERS, make_fixed_names, published
from vmtrace.recorder.core.proxies import Hook, Proxy, make_proxy_callable
from vmtrace.recorder.core.state import (
    calibrate,
    lock,
    read_clock,
    reset_lock,
    spool,
    state,
    ticks_now,
    to_ticks,
    unlock,
)
from vmtrace.recorder.core.steps import Step
from vmtrace.recorder.core.tables import add_lost
from vmtrace.recorder.core.tallies import start_table
from vmtrace.recorder.core.tasks import task_tracks
from vmtrace.recorder.core.text import clear_text, put, put_bytes, put_escaped, put_field
from vmtrace.recorder.core.threads import free_thread, retire_thread, thread_even_if_muted

if TYPE_CHECKING:
    from typing import Any


@cython.cfunc
def kernel_uses_cycle_counter() -> cython.bint:
    """The kernel checks that the counter is steady and agrees between cores. Nothing else can."""
    content = cython.declare(cython.char[32])  # type: ignore[misc,valid-type]
    memset(content, 0, 32)
    path: Literal = b"/sys/devices/system/clocksource/clocksource0/current_clocksource"
    descriptor: cython.int = open_file(path, O_RDONLY | O_CLOEXEC, 0)
    if descriptor < 0:
        return False
    read_file(descriptor, content, 31)
    close_file(descriptor)
    return strncmp(content, CYCLE_CLOCK_SOURCE, strlen(CYCLE_CLOCK_SOURCE)) == 0


@cython.cfunc
def create_spool_file() -> cython.bint:
    path: TextRef = clear_text(cython.address(state.scratch))
    put_bytes(path, state.folder.data, state.folder.length)
    put_field(path, b"/", getpid())
    put_field(path, b"-", read_clock(CLOCK_MONOTONIC))
    put_field(path, b"-", state.session)
    put(path, b".spool")
    if path.failed or path.length >= cython.sizeof(spool.path):
        return False
    memcpy(spool.path, path.data, path.length)
    descriptor: cython.int = open_file(spool.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0o600)
    return descriptor >= 0 and close_file(descriptor) == 0


@cython.cfunc
def open_spool() -> cython.bint:
    memset(cython.address(spool), 0, cython.sizeof(Spool))
    state.session += 1
    spool.session = state.session
    state.evaluations = 0
    if not create_spool_file():
        return False
    block: BlockRef = new_block(BLOCK_HEADER, cython.sizeof(Header) + state.description.length, 0)
    if not block:
        unlink(spool.path)
        return False
    header: HeaderRef = cython.cast(HeaderRef, block_data(block))
    spool.header = header
    header.version = SPOOL_VERSION
    header.pid = getpid()
    header.main_tid = PyThread_get_thread_native_id()
    header.keep_slower_than_ns = state.keep_slower_than_ns
    header.has_counters = state.runtime_stats
    header.description_length = state.description.length
    memcpy(header + 1, state.description.data, state.description.length)
    calibrate()
    state.active = True
    start_table(cython.address(spool.lost), BLOCK_LOST, 0)
    start_table(cython.address(spool.dropped), BLOCK_DROPPED, 0)
    start_table(cython.address(spool.aside), BLOCK_ASIDE, 0)
    add_lost(LOST_STOPPED, 0)
    name: u32
    for name in range(1, FIXED_NAMES):
        published(state.fixed[name])
    while state.clock == CYCLE_CLOCK and header.last_ns - header.first_ns <= 50_000:
        calibrate()
    if state.clock != CYCLE_CLOCK:
        state.ticks_per_ns = 1
    state.long_ticks = to_ticks(LONG_NS)
    # Event ids stay distinct when `exec` leaves two spools with one pid, and exact as doubles.
    spool.salt = (cython.cast(u64, header.first_ns) // 1000 % 0xFFFFF) << 32
    block.used = cython.sizeof(Header) + state.description.length
    order_writes()
    memcpy(header.magic, b"vmtrace", 8)
    return state.active


@cython.cfunc
def detach_from_parent() -> cython.void:
    """Runs first thing in a forked child, which shares its parent's mapping and must not write to it."""
    state.forked = state.active or state.forked
    state.active = False
    state.session += 1
    reset_lock()
    spool.session = 0
    spool.threads = cython.NULL
    spool.newest_event = cython.NULL


@cython.cfunc
def reopen_after_fork() -> cython.void:
    """Not until a hook needs it: most children exec at once."""
    lock()
    if state.forked:
        state.forked = False
        unmap_spool()
        open_spool()
    unlock()


@cython.cfunc
def book_all_threads(ending: cython.bint) -> i64:
    """The caller has the lock and has stopped the world."""
    now: i64 = ticks_now()
    thread: ThreadRef = spool.threads
    while thread:
        if thread.alive:
            book(thread, now)
            charge_top(thread, now)
            if ending:
                pop_all_calls(thread, now)
        thread = thread.next
    calibrate()
    return now


@cython.cfunc
def end_recording() -> cython.void:
    lock()
    if state.active:
        spool.header.ended = book_all_threads(True)
    state.active = state.forked = False
    state.session += 1
    unlock()


@cython.cfunc
def end_with_interpreter() -> cython.void:
    """Runs after the last finalizer, when there are no frames left to look at."""
    this_thread.thread = cython.NULL
    this_thread.joined = 0
    end_recording()


@cython.cfunc
def checkpoint() -> i64:
    """Bring the spool up to date, and return the time."""
    stop_the_world()
    lock()
    now: i64 = book_all_threads(False) if state.active else 0
    unlock()
    start_the_world()
    return now


@cython.cfunc
def prepare_process(own_root: str, standard_root: str, scripts_root: str) -> None:
    state.code_slot = request_code_slot()
    if state.code_slot < 0:
        raise RuntimeError("other tools have taken every slot of the code objects")
    if state.clock != FAKE_CLOCK:
        state.clock = CYCLE_CLOCK if kernel_uses_cycle_counter() else MONOTONIC_CLOCK
    put_escaped(cython.address(state.own_root), cython.cast(Raw, own_root), MAX_NAME_CHARACTERS)
    put_escaped(cython.address(state.standard_root), cython.cast(Raw, standard_root), MAX_NAME_CHARACTERS)
    put_escaped(cython.address(state.scripts_root), cython.cast(Raw, scripts_root), MAX_NAME_CHARACTERS)
    make_fixed_names()
    make_proxy_callable(Proxy.__new__(Proxy), False)
    make_proxy_callable(Step.__new__(Step), False)
    make_proxy_callable(Hook.__new__(Hook), True)
    pthread_key_create(cython.address(state.exit_key), cython.cast(Address, retire_thread))
    pthread_atfork(
        cython.cast(Address, lock), cython.cast(Address, unlock), cython.cast(Address, detach_from_parent)
    )
    Py_AtExit(cython.cast(Address, end_with_interpreter))


@cython.cfunc
def replace_text(text: TextRef, content: bytes) -> None:
    put_bytes(clear_text(text), content, len(content))


def choose_categories(categories: "Any", slices: "Any") -> None:
    """Also called while recording, when a nested recording wants more."""
    included: bytes = b"".join([text.encode() + b"\0" for text in slices.include])
    excluded: bytes = b"".join([text.encode() + b"\0" for text in slices.exclude])
    min_slice_ns: i64 = slices.min_duration_ns
    max_depth: i64 = slices.max_depth or 1 << 60
    wanted: frozenset[str] = frozenset(categories)
    functions: cython.bint = "functions" in wanted
    stop_the_world()
    lock()
    if state.active and functions != state.functions:
        book_all_threads(True)
    replace_text(cython.address(state.included), included)
    replace_text(cython.address(state.excluded), excluded)
    state.min_slice_ns = min_slice_ns
    state.max_depth = max_depth
    state.functions = functions
    state.native = functions and "native" in wanted
    state.timers = "timers" in wanted
    state.runtime_stats = "runtime_stats" in wanted
    state.gc = "gc" in wanted
    state.compile = "compile" in wanted
    if state.active:
        spool.header.has_counters = state.runtime_stats
    unlock()
    start_the_world()


def open_recording(
    folder: bytes, description: bytes, settings: "Any", roots: tuple[str, str, str], switch_interval: float
) -> None:
    if not state.name_count:
        prepare_process(roots[0], roots[1], roots[2])
    replace_text(cython.address(state.folder), folder)
    replace_text(cython.address(state.description), description)
    state.keep_slower_than_ns = settings.keep_slower_than_ns
    state.max_bytes = settings.max_bytes
    state.runtime_stats = "runtime_stats" in settings.categories
    state.switch_interval_ns = cython.cast(i64, switch_interval * 1e9)
    task_tracks.clear()
    stop_the_world()
    lock()
    opened: cython.bint = open_spool()
    error: cython.int = errno
    unlock()
    start_the_world()
    if not opened:
        raise OSError(error, strerror(error).decode(errors="replace"))
    state.code_watcher = watch_code(cython.cast(Address, on_code_event))
    if state.code_watcher < 0:
        PyErr_Clear()


def close_recording() -> None:
    """The spool file is then complete, and nothing of it is left in memory."""
    stop_the_world()
    lock()
    end_recording()
    thread: ThreadRef = spool.threads
    while thread:
        if thread.alive:
            free_indexes(thread.base)
            free_indexes(thread.background)
        free_thread(thread)
        thread = thread.next
    tally: TallyRef = spool.newest_event
    while tally:
        free_indexes(tally)
        tally = tally.older
    if spool.session:
        free(spool.lost.index)
        free(spool.dropped.index)
        free(spool.aside.index)
    unmap_spool()
    memset(cython.address(spool), 0, cython.sizeof(Spool))
    unlock()
    start_the_world()
    if state.code_watcher >= 0:
        unwatch_code(state.code_watcher)
        state.code_watcher = -1


@cython.cfunc
def free_indexes(tally: TallyRef) -> cython.void:
    if tally:
        free(tally.counters.index)
        free(tally.functions.index)
        free(tally.causes.index)
        free(tally.helped.index)


def spool_path() -> bytes:
    """Of this process; empty if it has none."""
    thread_even_if_muted()
    return spool.path if spool.session else b""
