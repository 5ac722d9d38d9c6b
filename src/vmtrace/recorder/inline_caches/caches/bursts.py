"""Short bursts in which the interpreter reports each run of a suspect, so that its operands can be read."""

import sys

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches import opcodes
from vmtrace.recorder.inline_caches.caches.bytecode import (
    CALL,
    EXTENDED_ARG,
    PLAIN,
    STORE,
    stack_depths,
)
from vmtrace.recorder.inline_caches.caches.codes import Watched, codes
from vmtrace.recorder.inline_caches.caches.output import output, resume_collector, to_json
from vmtrace.recorder.inline_caches.caches.polling import compare_executors, poll
from vmtrace.recorder.inline_caches.caches.receivers import Receiver, Tally
from vmtrace.recorder.inline_caches.caches.records import add_transition, map_members
from vmtrace.recorder.inline_caches.caches.suspects import Suspect, suspects
from vmtrace.recorder.inline_caches.caches.writes import writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BURST_EVENTS = cython.declare(cython.long, 8192)
BURST_CODES = cython.declare(cython.int, 32)
# Bursts spend credit, at a rough price for each event. They earn a share of the program's CPU time.
EVENT_NS = cython.declare(cython.long, 100)
MAX_CREDIT_NS = cython.declare(cython.long, 2_000_000)
MAX_DEBT_NS = cython.declare(cython.long, 20_000_000)
URGENT_ATTEMPTS = cython.declare(cython.int, 3)
MAX_REST_TICKS = cython.declare(cython.long, 3000)
TRACE_RETURN = cython.declare(cython.int, 3)
TRACE_OPCODE = cython.declare(cython.int, 7)
monitoring: Any = getattr(sys, "monitoring", None)


@cython.final
@cython.cclass
class Bursts:
    tool: cython.int
    armed: dict[int, dict[int, Tally]]
    """By the address of the code, then by offset."""
    tallies: list[Tally]
    events: cython.long
    began_ns: cython.longlong
    began_cpu_ns: cython.longlong
    ended_cpu_ns: cython.longlong
    credit_ns: cython.longlong

    def __init__(self) -> None:
        self.tool = -1
        self.armed = {}
        self.tallies = []

    @cython.cfunc
    def open(self) -> cython.void:
        self.credit_ns = MAX_CREDIT_NS
        if opcodes.HAS_MONITORING:
            free = [tool for tool in (3, 4) if monitoring.get_tool(tool) is None]
            if not free:
                output.count_lost("inline-cache samples, as sys.monitoring had no free tool id", 1)
                return
            self.tool = free[0]
            monitoring.use_tool_id(self.tool, "vmtrace inline caches")
            monitoring.register_callback(self.tool, monitoring.events.INSTRUCTION, on_instruction)

    @cython.cfunc
    def close(self) -> cython.void:
        self.disarm()
        if self.tool >= 0:
            monitoring.register_callback(self.tool, monitoring.events.INSTRUCTION, None)
            monitoring.free_tool_id(self.tool)
            self.tool = -1

    @cython.cfunc
    def begin(self) -> cython.void:
        """Arm the suspects that are due. A new one in running code may borrow, and always if it lasts."""
        self.credit_ns = min(max(self.credit_ns, -2 * MAX_DEBT_NS) + suspects.tick_ns // 100, MAX_CREDIT_NS)
        if opcodes.HAS_MONITORING and self.tool < 0:
            return
        running: list[Suspect] = []
        others: list[Suspect] = []
        suspect: Suspect
        is_urgent: cython.bint = False
        for suspect in suspects.due:
            if suspect.watched.on_top_at >= suspects.tick - 1:
                running.append(suspect)
                is_urgent |= suspect.attempts < URGENT_ATTEMPTS and (
                    suspect.watched.on_top_count > 1 or self.credit_ns > -MAX_DEBT_NS
                )
            else:
                others.append(suspect)
        if self.credit_ns < 0:
            if not is_urgent:
                return
            others = []
        started_ns = native.thread_cpu_ns()
        depths: dict[int, dict[int, int]] = {}
        for suspect in running + others:
            if suspect.watched.code in depths or (suspect.watched.code and len(depths) < BURST_CODES):
                self.add(suspect, depths)
        if self.tallies:
            self.switch(True)
            self.credit_ns -= native.thread_cpu_ns() - started_ns
            self.events = self.ended_cpu_ns = 0
            self.began_ns = native.wall_ns()
            self.began_cpu_ns = native.process_cpu_ns()

    @cython.cfunc
    def add(self, suspect: Suspect, depths: dict[int, dict[int, int]]) -> cython.void:
        address = suspect.watched.code
        code = native.object_at(address)
        if address not in depths:
            depths[address] = stack_depths(code)
        offset = suspect.watched.caches[suspect.index].offset
        suspect.due_at = suspect.active_ticks + MAX_REST_TICKS
        if offset in depths[address] and offset not in self.armed.setdefault(address, {}):
            tally = self.armed[address][offset] = Tally(suspect, code, depths[address][offset])
            self.tallies.append(tally)

    @cython.cfunc
    def switch(self, on: cython.bint) -> cython.void:
        if not opcodes.HAS_MONITORING:
            # Another busy thread would use up the burst, so prefer the threads that are in armed code.
            if not on:
                stop_tracing()
            elif not start_tracing(True):
                start_tracing(False)
            return
        tally: Tally
        addresses = set()
        for tally in self.tallies:
            addresses.add(tally.suspect.watched.code)
        for address in addresses - {0}:
            events = monitoring.events.INSTRUCTION if on else 0
            monitoring.set_local_events(self.tool, native.object_at(address), events)
        watched: Watched
        for watched in codes.hot:
            if watched.executors is not None:
                compare_executors(watched, True)  # Those that just fell were not the program's doing.

    @cython.cfunc
    def disarm(self) -> cython.void:
        if self.tallies:
            self.switch(False)
        self.armed = {}
        self.tallies = []

    @cython.cfunc
    def count_event(self) -> cython.void:
        self.events += 1
        if self.events == BURST_EVENTS:
            self.ended_cpu_ns = native.process_cpu_ns()

    @cython.cfunc
    def sample(self, tally: Tally, frame: object) -> cython.void:
        if tally.suspect.watched.code:  # Otherwise new code has taken the address of the armed one.
            collecting = native.PyGC_Disable()
            try:
                tally.sample(frame)
            except Exception as error:
                output.fail(error)
            finally:
                resume_collector(collecting)

    @cython.cfunc
    def finish(self, now_cpu_ns: cython.longlong) -> cython.void:
        tallies = self.tallies
        if not tallies:
            return
        tally: Tally
        for tally in tallies:
            if tally.suspect.watched.code and tally.suspect.watched.polled_at != suspects.tick:
                poll.look_at(tally.suspect.watched)
        self.disarm()
        self.credit_ns -= self.events * EVENT_NS
        window_ns: cython.longlong = (self.ended_cpu_ns or now_cpu_ns) - self.began_cpu_ns
        for tally in tallies:
            suspect = tally.suspect
            suspect.attempts += URGENT_ATTEMPTS if tally.executions else 1
            if tally.executions:
                suspects.count_active(suspect, suspects.total_ns - suspects.tick_ns)
                self.write(tally, window_ns)
            elif self.ended_cpu_ns and suspect.counted_ns == suspects.total_ns:
                # It ran only after the others had used up the burst, which says that it is rarer.
                suspects.write(suspect, f',"windowNs":{window_ns}')
            rest: cython.long = suspect.active_ticks * 2 if tally.executions else suspect.active_ticks // 2
            suspect.due_at = suspect.active_ticks + min(rest + 1, MAX_REST_TICKS)

    @cython.cfunc
    def write(self, tally: Tally, window_ns: cython.longlong) -> cython.void:
        described = []
        commonest: Receiver | None = None
        receiver: Receiver
        for receiver in tally.receivers.values():
            fields = receiver.fields | {"count": receiver.count, "fromGetattr": receiver.from_getattr or None}
            cls = None if receiver.reference is None else receiver.reference()
            if cls is not None and native.is_mutable(cls):
                fields["outOfVersions"] = any(
                    [native.is_out_of_versions(c) for c in native.mro_of(cls) or ()]
                )
                fields["write"] = writes.busiest(cls, self.began_ns)
            described.append(fields)
            if commonest is None or receiver.count > commonest.count:
                commonest = receiver
        suspect = tally.suspect
        text = f',"windowNs":{window_ns},"executions":{tally.executions},"misses":{tally.misses}'
        if suspect.watched.code and suspect.watched.caches[suspect.index].state == ord("G"):
            text += ',"generic":true'
        suspects.write(suspect, f'{text},"receivers":{to_json(described)}')
        if commonest is not None and suspect.watched.code:
            widen(suspect, len({(fields["id"], fields.get("right")) for fields in described}), commonest)


bursts = cython.declare(Bursts, Bursts())


@cython.cfunc
def widen(suspect: Suspect, classes: cython.int, commonest: Receiver) -> cython.void:
    """Record that a site has turned out to see several classes."""
    cache = cython.address(suspect.watched.caches[suspect.index])
    state: cython.int = ord("N") if classes > 4 else ord("P")
    if classes < 2 or cache.state in (state, ord("N")):
        return
    if output.admits(False):
        more = ',"reason":"another callee"' if cache.kind == CALL else ',"reason":"another class"'
        cls = commonest.reference() if cache.kind <= STORE else None
        if cls is not None:
            fields = commonest.fields
            layout = {
                "dict": int(fields["dict"] is True),
                "own": fields["own"],
                "instanceType": fields["instanceType"],
            }
            more += f"{map_members(cls, native.version_tag(cls))},{to_json(layout)[1:-1]}"
        add_transition(suspect.site, cache, state, more)
    cache.state = state


@cython.binding(False)
def on_instruction(code: object, offset: cython.long, /) -> object:
    sites = bursts.armed.get(native.address_of(code))
    tally: Tally | None = None if sites is None else sites.get(offset >> 1)
    if tally is None or bursts.events >= BURST_EVENTS or not output.active:
        bursts.credit_ns -= EVENT_NS
        return monitoring.DISABLE
    frame = native.frame_of(native.this_thread())
    if frame is not None and native.frame_code(frame) is code and native.frame_offset(frame) == offset:
        bursts.count_event()
        bursts.sample(tally, frame)
    return None


@cython.cfunc
def start_tracing(only_in_armed_code: cython.bint) -> cython.bint:
    """3.11 reports instructions only to a thread's trace function. A debugger's is left in place."""
    found: cython.bint = False
    thread = native.first_thread()
    while thread:
        if not only_in_armed_code or armed_frames(thread, 2):
            found = True
            if native.tracer_of(thread):
                output.count_lost("inline-cache samples of a thread that has a trace function", 1)
            else:
                native.set_tracer(thread, cython.cast(cython.p_void, on_trace_event))
        thread = native.next_thread(thread)
    return found


@cython.cfunc
def stop_tracing() -> cython.void:
    ours = cython.cast(cython.size_t, cython.cast(cython.p_void, on_trace_event))
    thread = native.first_thread()
    while thread:
        if native.tracer_of(thread) == ours:
            native.set_tracer(thread, cython.NULL)
        for frame in armed_frames(thread, 1000):  # Those that were told to report lie near the top.
            native.trace_opcodes(frame, False)
        thread = native.next_thread(thread)


@cython.cfunc
def armed_frames(thread: cython.size_t, depth: cython.int) -> list[object]:
    found = []
    frame = native.frame_of(thread)
    while frame is not None and depth:
        if native.address_of(native.frame_code(frame)) in bursts.armed:
            found.append(frame)
        frame = frame.f_back
        depth -= 1
    return found


@cython.cfunc
@cython.exceptval(-1)
def on_trace_event(_: cython.p_void, frame: object, event: cython.int, __: cython.p_void) -> cython.int:
    if bursts.events >= BURST_EVENTS or not output.active:
        collecting = native.PyGC_Disable()
        stop_tracing()
        resume_collector(collecting)
        return 0
    bursts.count_event()
    address = native.address_of(native.frame_code(frame))
    sites = bursts.armed.get(address)
    if sites is None:
        return 0
    native.trace_opcodes(frame, event != TRACE_RETURN)
    if event == TRACE_OPCODE:
        offset: cython.long = native.frame_offset(frame) >> 1
        while PLAIN[native.opcode_at(native.live_units(address), offset)] == EXTENDED_ARG:
            offset += 1  # Only the prefix is reported.
        tally: Tally | None = sites.get(offset)
        if tally is not None:
            bursts.sample(tally, frame)
    return 0
