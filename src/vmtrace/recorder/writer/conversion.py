"""One process's part of a trace. A first pass decides what is kept, so that the metadata can come first."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_ASIDE,
    BLOCK_DROPPED,
    BLOCK_LOST,
    BLOCK_RECORDS,
    BLOCK_SLICES,
    CAUSE_PYTHON,
    KIND_DROPPED,
    KIND_OUTSIDE,
    KIND_SCRIPT,
    KIND_STARTUP,
    LOST_FAST_EVENTS,
    LOST_FAST_RECORDS,
    LOST_FILTERED_SLICES,
    LOST_SLICES,
    NAME_AWAIT,
    NAME_EXECUTION,
    NAME_IDLE,
    PHASE_DUMP,
    PHASE_METADATA,
    Header,
    RecordRef,
    Slice,
    SliceRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import Bounds, calloc, free, i64, u32, u64

from vmtrace.recorder.core.dumps import (
    LONG_NS,
    blame_function,
    can_be_python_culprit,
    dump_summary,
    is_top_level,
    keeps_itself,
    keeps_neighbours,
    record_text,
)
from vmtrace.recorder.writer.functions import COUNT, SELF, bounded, edge_totals, write_functions
from vmtrace.recorder.writer.lines import Output, write_dump_line, write_mark_line, write_slice_line
from vmtrace.recorder.writer.spools import SpoolFile, address_of, is_sound
from vmtrace.recorder.writer.unfinished import (
    OpenDump,
    add_to,
    last_sign_of_life,
    open_dumps,
    table_of,
    thread_blocks,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

CATEGORIES_OF_MARKS = cython.declare(tuple, ("gc", "compile", "timers", "ic_stats"))


@cython.final
@cython.cclass
class Conversion:
    spool_file: SpoolFile
    earlier: SpoolFile
    """For a nested recording: the spool as it was when that began."""
    start: i64
    end: i64
    main_tid: u32
    threshold: i64
    categories: list[str]
    hidden_labels: tuple  # type: ignore[type-arg]
    has_events: cython.bint
    has_functions: cython.bint
    slow_bounds: Bounds
    slow_count: i64
    open_records: list  # type: ignore[type-arg]
    script: OpenDump
    dropped: OpenDump
    lost = cython.declare(dict, visibility="readonly")
    serves = cython.declare(cython.bint, visibility="readonly")

    def __init__(self, spool_file: SpoolFile, categories: "list[str]", known_end_ns: "int | None") -> None:
        self.spool_file = spool_file
        self.categories = categories
        self.hidden_labels = tuple(
            [f'"cat":"{name}"'.encode() for name in CATEGORIES_OF_MARKS if name not in categories]
        )
        header: Header = spool_file.header
        self.start = header.first_ticks
        self.end = header.ended or last_sign_of_life(spool_file)
        if known_end_ns is not None and not header.ended:
            self.end = max(self.end, self.start + spool_file.ticks_in(known_end_ns - header.first_ns))
        self.main_tid = header.main_tid
        self.threshold = spool_file.ticks_in(header.keep_slower_than_ns)
        self.has_events = header.has_events
        self.serves = header.serves
        self.lost = {}

    def __dealloc__(self) -> None:
        free(self.slow_bounds)

    def narrow(self, earlier: SpoolFile, start: i64, end: i64, tid: u32, keep_slower_than_ns: i64) -> None:
        """Keep only the stretch of a nested recording."""
        self.earlier = earlier
        self.start = start
        self.end = end
        self.main_tid = tid
        self.threshold = self.spool_file.ticks_in(keep_slower_than_ns)
        self.has_events = self.serves = False

    @property
    def bounds_ns(self) -> "tuple[int, int]":
        return self.spool_file.time_ns(self.start), self.spool_file.time_ns(self.end)

    @cython.cfunc
    def count_lost(self, reason: str, count: i64) -> None:
        if count:
            self.lost[reason] = self.lost.get(reason, 0) + count

    def record_chunks(self) -> "Iterator[bytes]":
        yield from self.spool_file.contents(BLOCK_RECORDS)
        yield from self.open_records

    @cython.cfunc
    def next_record(self, chunk: bytes, offset: Bounds) -> RecordRef:
        """The next sound record within the stretch, or NULL. Leaves `offset` short of the end on damage."""
        while True:
            record: RecordRef = cython.cast(RecordRef, address_of(chunk) + offset[0])
            if not is_sound(record, len(chunk) - offset[0]):
                return cython.NULL
            offset[0] += record.size
            if record.phase == PHASE_METADATA or self.start <= record.start <= self.end:
                return record

    @cython.cfunc
    def find_slow_events(self) -> None:
        """Also forget open events that a running process finished while its spool was being read."""
        record: RecordRef
        chunk: bytes
        still_open: dict[int, bytes] = {}
        for chunk in open_dumps(self.spool_file, self.end):
            record = cython.cast(RecordRef, address_of(chunk))
            still_open[dump_summary(record).id if is_top_level(record) else -len(still_open)] = chunk
        self.open_records = list(still_open.values())
        slow = []
        offset = cython.declare(i64)
        for chunk in self.record_chunks():
            offset = 0
            record = self.next_record(chunk, cython.address(offset))
            while record:
                if is_top_level(record):
                    self.has_events = True
                    if still_open and not dump_summary(record).unfinished:
                        still_open.pop(dump_summary(record).id, None)
                    if self.threshold and keeps_neighbours(record, self.threshold):
                        slow.append((record.start, record.end))
                record = self.next_record(chunk, cython.address(offset))
            self.count_lost("damaged_spool_blocks", offset != len(chunk))
        self.open_records = list(still_open.values())
        self.merge_intervals(sorted(slow))

    @cython.cfunc
    def merge_intervals(self, intervals: list) -> None:  # type: ignore[type-arg]
        self.slow_bounds = cython.cast(Bounds, calloc(2 * len(intervals) + 1, cython.sizeof(i64)))
        if not self.slow_bounds:
            raise MemoryError
        for start, end in intervals:
            if self.slow_count and start <= self.slow_bounds[2 * self.slow_count - 1]:
                self.slow_bounds[2 * self.slow_count - 1] = max(
                    end, self.slow_bounds[2 * self.slow_count - 1]
                )
            else:
                self.slow_bounds[2 * self.slow_count] = start
                self.slow_bounds[2 * self.slow_count + 1] = end
                self.slow_count += 1

    @cython.cfunc
    def is_near_slow_event(self, start: i64, end: i64) -> cython.bint:
        if not (self.threshold and self.has_events):
            return True
        low: i64 = 0
        high: i64 = self.slow_count
        while low < high:
            middle: i64 = (low + high) // 2
            if self.slow_bounds[2 * middle + 1] <= start:
                low = middle + 1
            else:
                high = middle
        return low < self.slow_count and self.slow_bounds[2 * low] < end + (start == end)

    @cython.cfunc
    def is_kept(self, record: RecordRef) -> cython.bint:
        if record.phase == PHASE_DUMP and dump_summary(record).kind == KIND_OUTSIDE:
            return True
        return keeps_itself(record, self.threshold) or self.is_near_slow_event(record.start, record.end)

    @cython.cfunc
    def is_of_script(self, record: RecordRef) -> cython.bint:
        return (
            not self.has_events
            and record.tid == self.main_tid
            and record.phase == PHASE_DUMP
            and dump_summary(record).kind in (KIND_STARTUP, KIND_OUTSIDE)
        )

    @cython.cfunc
    def sort_records(self) -> None:
        chunk: bytes
        offset = cython.declare(i64)
        fast_events: i64 = 0
        fast_records: i64 = 0
        for chunk in self.record_chunks():
            offset = 0
            record: RecordRef = self.next_record(chunk, cython.address(offset))
            while record:
                if self.is_of_script(record):
                    self.script.record.start = min(self.script.record.start, record.start)
                    self.script.record.end = max(self.script.record.end, record.end)
                    self.script.add_record(record)
                elif not self.is_kept(record):
                    fast_events += is_top_level(record)
                    fast_records += not is_top_level(record)
                    if record.phase == PHASE_DUMP:
                        self.dropped.add_record(record)
                record = self.next_record(chunk, cython.address(offset))
        self.count_lost(self.spool_file.name_string(LOST_FAST_EVENTS), fast_events)
        self.count_lost(self.spool_file.name_string(LOST_FAST_RECORDS), fast_records)

    @cython.cfunc
    def add_losses(self, spool_file: SpoolFile, sign: i64) -> None:
        for name, (count, _) in table_of(spool_file, BLOCK_LOST, 0).items():
            self.count_lost(spool_file.name_string(name), sign * count)
        for name, (count, ticks) in table_of(spool_file, BLOCK_DROPPED, 0).items():
            if name == NAME_IDLE:
                self.dropped.summary.idle += sign * ticks
            else:
                add_to(self.dropped.counters, name, sign * count, sign * ticks)
        content: bytes
        for content in thread_blocks(spool_file):
            thread: ThreadRef = cython.cast(ThreadRef, address_of(content))
            self.count_lost(spool_file.name_string(LOST_SLICES), sign * thread.lost_slices)
            self.count_lost(spool_file.name_string(LOST_FILTERED_SLICES), sign * thread.filtered_slices)

    def survey(self) -> None:
        """Fills in `lost`."""
        self.script = OpenDump(KIND_SCRIPT, self.main_tid, self.end, self.end)
        self.script.record.end = self.start
        self.dropped = OpenDump(KIND_DROPPED, self.main_tid, self.start, self.start)
        self.find_slow_events()
        if self.threshold or not self.has_events:
            self.sort_records()
        self.add_losses(self.spool_file, 1)
        if self.earlier is not None:
            self.add_losses(self.earlier, -1)
        self.count_lost("damaged_spool_blocks", self.spool_file.damaged)
        self.lost = {reason: count for reason, count in self.lost.items() if count > 0}

    @cython.cfunc
    def finish_script(self, label: bytes, is_helper: cython.bint) -> None:
        """A script's waits are part of its one event. A helper, such as a server's master, merely idles."""
        script: OpenDump = self.script
        script.text = label
        script.record.label_length = len(label)
        script.summary.unfinished = not self.spool_file.header.ended and self.earlier is None
        script.counters.setdefault(NAME_EXECUTION, [0, 0])[0] = 1
        blocked: i64 = script.summary.idle - script.summary.awaited
        add_to(script.counters, NAME_IDLE if is_helper else NAME_EXECUTION, is_helper, blocked)
        add_to(script.counters, NAME_AWAIT, script.summary.awaited > 0, script.summary.awaited)
        script.summary.idle = 0
        for (function, _), figures in edge_totals(self.spool_file, self.earlier, self.main_tid).items():
            add_to(script.functions, function, bounded(figures[COUNT]), bounded(figures[SELF]))
        aside = table_of(self.spool_file, BLOCK_ASIDE, 0)
        if self.earlier is not None:
            for function, (_, ticks) in table_of(self.earlier, BLOCK_ASIDE, 0).items():
                add_to(aside, function, 0, -ticks)
        running = [
            (bounded(ticks - aside.get(function, (0, 0))[1]), function)
            for function, (_, ticks) in script.functions.items()
            if can_be_python_culprit(self.spool_file.name(function))
        ]
        if running:
            most, hottest = max(running)
            blame_function(cython.address(script.culprits[CAUSE_PYTHON]), hottest, most)

    @cython.cfunc
    def write_record(self, output: Output, record: RecordRef) -> None:
        if record.phase == PHASE_DUMP:
            if not self.has_events and dump_summary(record).kind == KIND_STARTUP:
                dump_summary(record).kind = KIND_OUTSIDE  # With no first span, nothing came before it.
            write_dump_line(output, self.spool_file, record, self.has_functions)
        elif self.earlier is None or not record_text(record)[: record.text_length].startswith(
            self.hidden_labels
        ):
            write_mark_line(output, self.spool_file, record)

    @cython.cfunc
    def write_open_dump(self, output: Output, dump: OpenDump) -> None:
        packed: bytes = dump.packed(self.spool_file.ticks_in(LONG_NS))
        self.write_record(output, cython.cast(RecordRef, address_of(packed)))

    def write(
        self, output: Output, script_label: bytes, serving: bool, advance: "Callable[[int], object]"
    ) -> None:
        """`serving` is whether any process of the trace served requests or tests."""
        self.has_functions = "functions" in self.categories
        if not self.has_events and self.script.record.end >= self.script.record.start:
            self.finish_script(script_label, serving)
            self.write_open_dump(output, self.script)
        if self.dropped.counters:
            self.write_open_dump(output, self.dropped)
        if self.has_functions:
            write_functions(output, self.spool_file, self.earlier)
        chunk: bytes
        offset = cython.declare(i64)
        for chunk in self.record_chunks():
            offset = 0
            record: RecordRef = self.next_record(chunk, cython.address(offset))
            while record:
                if self.is_kept(record) and not self.is_of_script(record):
                    self.write_record(output, record)
                record = self.next_record(chunk, cython.address(offset))
            advance(len(chunk))
        for chunk in self.spool_file.contents(BLOCK_SLICES) if "timers" in self.categories else ():
            entries: SliceRef = cython.cast(SliceRef, address_of(chunk))
            position: u64
            for position in range(len(chunk) // cython.sizeof(Slice)):
                entry: SliceRef = entries + position
                if self.start <= entry.start <= entry.end <= self.end and self.is_near_slow_event(
                    entry.start, entry.end
                ):
                    write_slice_line(output, self.spool_file, entry)
            advance(len(chunk))
