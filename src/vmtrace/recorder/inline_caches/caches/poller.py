"""The hidden thread that polls, and the instrument's life: start, flush, fork and stop."""

import posix
import sys

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches import opcodes
from vmtrace.recorder.inline_caches.caches.bursts import bursts
from vmtrace.recorder.inline_caches.caches.classes import tags
from vmtrace.recorder.inline_caches.caches.codes import Watched, codes
from vmtrace.recorder.inline_caches.caches.output import output, resume_collector
from vmtrace.recorder.inline_caches.caches.pacing import Pace
from vmtrace.recorder.inline_caches.caches.polling import poll, suspect_every_site
from vmtrace.recorder.inline_caches.caches.suspects import STRIDE, Suspect, suspects
from vmtrace.recorder.inline_caches.caches.writes import writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Ticks are spaced by the program's CPU time: the more the last one cost, the later the next, within bounds.
# Waiting for the GIL adds the switch interval. A site that is hot for 100 ms must still get three.
MIN_TICK_NS = cython.declare(cython.longlong, 8_000_000)
MAX_TICK_NS = cython.declare(cython.longlong, 20_000_000)
TICK_FACTOR = cython.declare(cython.int, 80)
MAX_COLD_NS = cython.declare(cython.longlong, 120_000)
NEIGHBOURS = cython.declare(cython.int, 96)
SETTLED_HEAT = cython.declare(cython.int, 8)
SLACK_US = cython.declare(cython.longlong, 3000)
IDLE_SLEEP_US = cython.declare(cython.longlong, 25_000)
MAX_WAIT_US = cython.declare(cython.longlong, 1_000_000)
_NOT_THE_PROGRAM = ("<frozen ", sys._stdlib_dir)  # type: ignore[attr-defined]


@cython.final
@cython.cclass
class Poller:
    """One run of the thread. It has no Python frame, and `threading` does not know of it."""

    thread: cython.size_t
    native_id: cython.ulong
    wake: native.PyThread_type_lock

    def __init__(self) -> None:
        self.wake = native.PyThread_allocate_lock()
        if self.wake and native.PyThread_acquire_lock_timed(self.wake, 0, False):
            self.thread = native.start_thread(cython.cast(cython.p_void, thread_body), self)
        if not self.thread:
            raise RuntimeError("cannot start a thread")

    @cython.cfunc
    def run(self) -> cython.void:
        self.native_id = native.PyThread_get_thread_native_id()
        spacing_ns: cython.longlong = MIN_TICK_NS
        while output.active:
            with cython.nogil:
                is_due = self.wait(spacing_ns)
            if not is_due:
                return
            if not native.next_thread(native.first_thread()):
                # A child that a worker thread forked has no exit hooks, and lives until its last thread ends.
                flush()
                return
            began_ns = native.thread_cpu_ns()
            guarded(tick)
            spacing_ns = min(max((native.thread_cpu_ns() - began_ns) * TICK_FACTOR, MIN_TICK_NS), MAX_TICK_NS)

    @cython.cfunc
    @cython.nogil  # type: ignore[untyped-decorator]
    @cython.exceptval(check=False)
    def wait(self, spacing_ns: cython.longlong) -> cython.bint:
        """Sleep until the program has run that long, or for a while if it idles. False if told to stop."""
        due_ns: cython.longlong = native.process_cpu_ns() + spacing_ns
        slept_us: cython.longlong = 0
        while spacing_ns > 0 and slept_us < MAX_WAIT_US:
            sleep_us: cython.longlong = max(spacing_ns // 1000 + SLACK_US, min(slept_us, IDLE_SLEEP_US))
            if native.PyThread_acquire_lock_timed(self.wake, sleep_us, False):
                return False
            slept_us += sleep_us
            spacing_ns = due_ns - native.process_cpu_ns()
        return True

    @cython.cfunc
    def stop(self) -> cython.void:
        native.PyThread_release_lock(self.wake)
        with cython.nogil:
            native.join_thread(self.thread, cython.address(self.native_id))
        native.PyThread_free_lock(self.wake)


@cython.final
@cython.cclass
class Instrument:
    poller: Poller | None
    unrecorded: Any
    is_open: cython.bint
    follows_forks: cython.bint
    ticked_cpu_ns: cython.longlong
    cursor: cython.Py_ssize_t
    write_pace: Pace
    fork_frame: cython.size_t
    restart_tries: cython.int


instrument = cython.declare(Instrument, Instrument())


@cython.cfunc
@cython.nogil  # type: ignore[untyped-decorator]
@cython.exceptval(check=False)
def thread_body(poller: cython.size_t) -> cython.p_void:
    with cython.gil, instrument.unrecorded():
        cython.cast(Poller, native.object_at(poller)).run()
    return cython.NULL


@cython.cfunc
def guarded(step: Any) -> cython.void:
    if output.active:
        collecting = native.PyGC_Disable()
        tags.is_fresh = False
        try:
            step()
        except Exception as error:
            output.fail(error)
        finally:
            resume_collector(collecting)


def tick() -> None:
    now_cpu_ns = begin_tick()
    note_running_code()
    codes.discover(False)
    poll_hot_code()
    bursts.finish(now_cpu_ns)
    poll_cold_code(min(suspects.tick_ns // 128 + 20_000, MAX_COLD_NS))
    writes.report(False)
    output.flush()
    bursts.begin()
    suspects.due = []
    instrument.ticked_cpu_ns = native.process_cpu_ns()


@cython.cfunc
def begin_tick() -> cython.longlong:
    now_cpu_ns = native.process_cpu_ns()
    suspects.tick += 1
    suspects.tick_ns = now_cpu_ns - instrument.ticked_cpu_ns
    suspects.total_ns += suspects.tick_ns
    return now_cpu_ns


@cython.cfunc
def note_running_code() -> cython.void:
    """Code that a thread is in need not wait for its turn among the cold."""
    thread = native.first_thread()
    while thread:
        frame = native.frame_of(thread)
        for depth in range(2):
            if frame is not None:
                watched = codes.watch(native.frame_code(frame), False)
                codes.warm(watched)
                watched.note_on_top(suspects.tick)
                if watched.executors is not None:
                    suspect_every_site(watched)
                if not depth and is_the_programs(native.frame_code(frame).co_filename):
                    poll_neighbours(watched)
                frame = frame.f_back
        thread = native.next_thread(thread)


@cython.cfunc
def is_the_programs(filename: object) -> cython.bint:
    file: str = native.PyUnicode_FromObject(filename)
    return not file.startswith(_NOT_THE_PROGRAM) and "site-packages" not in file


@cython.cfunc
def poll_neighbours(running: Watched) -> cython.void:
    """On a busy machine a thread tends to yield the GIL at a system call, and so is never caught in the
    loop that it calls. That loop is usually in the same file, whose code was watched at the same time.
    """
    first: cython.Py_ssize_t = max(running.index - NEIGHBOURS, 0)
    watched: Watched
    for watched in codes.everything[first : running.index + NEIGHBOURS]:
        if watched.code and not watched.heat and poll.look_at(watched) and watched.caches:
            codes.warm(watched)


@cython.cfunc
def poll_hot_code() -> cython.void:
    watched: Watched
    for watched in codes.hot:
        is_settled: cython.bint = watched.heat > SETTLED_HEAT and watched.on_top_at != suspects.tick
        if is_settled and (suspects.tick + watched.index) % STRIDE and watched.executors is None:
            continue
        if watched.code and poll.look_at(watched):
            codes.warm(watched)
        watched.heat -= 1
    codes.hot = [watched for watched in codes.hot if watched.heat and watched.code]


@cython.cfunc
def poll_cold_code(budget_ns: cython.longlong) -> cython.void:
    """Go on round all the code from where the last tick stopped. A budget of 0 is no limit."""
    deadline_ns = native.wall_ns() + budget_ns
    turn: cython.Py_ssize_t
    for turn in range(len(codes.everything)):
        instrument.cursor = (instrument.cursor + 1) % len(codes.everything)
        watched: Watched = codes.everything[instrument.cursor]
        changed = poll.look_at(watched)
        if changed and watched.caches and not poll.is_baseline:
            codes.warm(watched)
        if budget_ns and (changed or not turn % 64) and native.wall_ns() > deadline_ns:
            return


def poll_everything() -> None:
    now_cpu_ns = begin_tick()
    codes.discover(True)
    tags.refresh()
    poll_cold_code(0)
    bursts.finish(now_cpu_ns)
    suspects.due = []
    suspects.write_activity()
    writes.report(True)
    output.flush()
    instrument.ticked_cpu_ns = native.process_cpu_ns()


def last_look(watched: Watched) -> None:
    tags.is_fresh = False
    poll.look_at(watched)


def before_first_write(file: str) -> None:
    """See what was specialized on a class before the program's own code changes it."""
    if is_the_programs(file) and instrument.write_pace.begin():
        tags.is_fresh = False
        codes.discover(False)
        poll_cold_code(1_000_000)
        instrument.write_pace.end()


@cython.cfunc
def check_layout() -> cython.void:
    """Frames are read through headers, which may have changed since this module was compiled."""
    frame = native.frame_of(native.this_thread())
    probe = opcodes.frame_holding(frame)
    if native.slot_address(probe, 0) != native.address_of(frame):
        raise RuntimeError("this interpreter lays frames out differently from the one vmtrace was built for")


def start(emit: Any, count_lost: Any, unrecorded: Any, hooked_names: Any) -> None:
    if instrument.is_open:
        return
    check_layout()
    instrument.is_open = True
    instrument.unrecorded = unrecorded
    instrument.write_pace = Pace(100)
    poll.hooked_names = hooked_names
    if not instrument.follows_forks:
        instrument.follows_forks = True
        posix.register_at_fork(before=pause, after_in_parent=resume_soon, after_in_child=begin_child)
    output.open(emit, count_lost)
    guarded(open_parts)


def open_parts() -> None:
    codes.open(last_look)
    writes.open(before_first_write)
    bursts.open()
    poll.is_baseline = True
    poll_cold_code(0)
    poll.is_baseline = False
    resume()


def flush() -> None:
    guarded(poll_everything)


def stop() -> None:
    if instrument.is_open:
        instrument.is_open = False
        pause()
        flush()
        output.active = False
        bursts.close()
        codes.close()
        writes.clear()
        suspects.everything = []


def pause() -> None:
    """End the thread, so that a program with one thread forks as one."""
    frame = native.frame_of(native.this_thread())
    instrument.fork_frame = native.address_of(frame)
    poller, instrument.poller = instrument.poller, None
    if poller is not None:
        poller.stop()


def resume() -> None:
    if instrument.poller is None and instrument.is_open:
        instrument.ticked_cpu_ns = native.process_cpu_ns()
        instrument.poller = Poller()


def resume_soon() -> None:
    """Some releases count threads only after these hooks, to warn about them. So wait for fork to return."""
    instrument.restart_tries = 0
    if native.next_thread(native.first_thread()) or retry_resume():
        guarded(resume)  # There are other threads anyway, and the main one may be blocked.


@cython.cfunc
def retry_resume() -> cython.int:
    return (
        native.call_soon_on_main_thread(cython.cast(cython.p_void, resume_after_fork)) if output.active else 0
    )


@cython.cfunc
@cython.exceptval(-1)
def resume_after_fork(_: cython.p_void) -> cython.int:
    instrument.restart_tries += 1
    in_another_hook = native.address_of(native.frame_of(native.this_thread())) != instrument.fork_frame
    if not in_another_hook or instrument.restart_tries > 1000 or retry_resume():
        guarded(resume)
    return 0


def begin_child() -> None:
    """What has happened so far is the parent's to report."""
    instrument.poller = None
    guarded(forget_parent)


def forget_parent() -> None:
    output.open(output.emit, output.count_lost)
    bursts.disarm()
    writes.clear()
    suspect: Suspect
    for suspect in suspects.everything:
        suspect.active_ns = suspect.active_ticks = suspect.due_at = suspect.attempts = 0
    resume()
    # On 3.11 it is fatal for a thread to join an interpreter whose last thread has ended, as this one may.
    while instrument.poller is not None and not instrument.poller.native_id:
        with cython.nogil:
            pass
        posix.sched_yield()
