"""A pause as trace events, and as the lines of `--trace-gc` and `--trace-gc-nvp`."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import (
    ABSENT,
    FIGURE_COLLECTED,
    FIGURE_EXAMINED,
    FIGURE_HEAP_AFTER,
    FIGURE_HEAP_BEFORE,
    FIGURES,
    GC_PHASES,
    SCOPE_FINALIZE,
    SCOPE_INCREMENT,
    SCOPE_MARK,
    SCOPES,
    GcPause,
    GcPauseRef,
    GcScope,
    GcTracer,
    GcTracerRef,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    stderr_has_room,
    write_file,
)
from cython.cimports.vmtrace.recorder.core.layout import PHASE_COMPLETE, PHASE_COUNTER, TextRef, ThreadRef
from cython.cimports.vmtrace.recorder.core.system import Address, Literal, getpid, i64

from vmtrace.recorder.core.collector_figures import (
    SCOPE_NAMES,
    add_pause,
    derived_figures,
    reset_pause,
    reset_tracer,
    scope_figures,
)
from vmtrace.recorder.core.collector_heap import gc_layout
from vmtrace.recorder.core.retention import write_mark
from vmtrace.recorder.core.slices import current_track
from vmtrace.recorder.core.state import MILLISECOND, to_ns
from vmtrace.recorder.core.text import clear_text, put, put_field, put_integer, put_microseconds

if TYPE_CHECKING:
    from typing import Any

FIGURE_KEYS = cython.declare(
    Literal[11],  # type: ignore[misc,type-arg,valid-type]
    [
        b"allocated",
        b"examined",
        b"survived",
        b"lower_bound",
        b"collected",
        b"uncollectable",
        b"promoted",
        b"objects_before",
        b"objects_after",
        b"heap_before_bytes",
        b"heap_after_bytes",
    ],
)
GC_PHASE_NAMES = cython.declare(Literal[4], [b"mark", b"weakref_callbacks", b"finalizers", b"clear"])  # type: ignore[misc,type-arg,valid-type]


@cython.cfunc
@cython.inline
def put_key(text: TextRef, prefix: Literal, name: Literal, suffix: Literal) -> cython.void:
    put(text, prefix)
    put(text, name)
    put(text, suffix)


@cython.cfunc
def put_share(text: TextRef, key: Literal, share: cython.double) -> cython.void:
    put(text, key)
    put_microseconds(text, cython.cast(i64, share * 1000 + 0.5))  # Which gives three decimals.


@cython.cfunc
def phase_ns(pause: GcPauseRef, phase: cython.int) -> i64:
    return to_ns(pause.phases[phase + 1] - pause.phases[phase])


@cython.cfunc
def put_pause(text: TextRef, pause: GcPauseRef, tracer: GcTracerRef) -> cython.void:
    """Append the event up to its last argument."""
    put(text, b'"cat":"gc","name":"GC_')
    put(text, b"Major" if pause.major else b"Minor" if pause.counted else b"Marking")
    put_field(text, b'","args":{"generation":', pause.generation)
    put_key(text, b',"reason":"', pause.reason, b'","mutator_us":')
    put_microseconds(text, pause.mutator_ns)
    index: cython.int
    for index in range(FIGURES):
        if pause.figures[index] != ABSENT:
            put_key(text, b',"', FIGURE_KEYS[index], b'":')
            put_integer(text, pause.figures[index])
    if pause.heap_age_ns:
        put_field(text, b',"heap_age_us":', pause.heap_age_ns // 1000)
    if pause.major:
        put_share(text, b',"average_mu":', tracer.average_mu)
        put_share(text, b',"current_mu":', tracer.current_mu)
    for index in range(SCOPES):
        if pause.scopes[index].steps:
            put_key(text, b',"incremental.', SCOPE_NAMES[index], b'_us":')
            put_microseconds(text, pause.scopes[index].total_ns)
            put_key(text, b',"incremental.', SCOPE_NAMES[index], b'_steps":')
            put_integer(text, pause.scopes[index].steps)
            put_key(text, b',"incremental.', SCOPE_NAMES[index], b'_longest_us":')
            put_microseconds(text, pause.scopes[index].longest_ns)
    if pause.has_phases:
        for index in range(GC_PHASES):
            put_key(text, b',"' if index else b',"phases":{"', GC_PHASE_NAMES[index], b'":')
            put_microseconds(text, phase_ns(pause, index))
        put(text, b"}")


@cython.cfunc
def write_phases(thread: ThreadRef, pause: GcPauseRef) -> cython.void:
    index: cython.int
    for index in range(GC_PHASES):
        if pause.phases[index + 1] > pause.phases[index]:
            text: TextRef = clear_text(cython.address(thread.text))
            put_key(
                text, b'"cat":"gc_phases","name":"', GC_PHASE_NAMES[index], b'","args":{"approximate":true}'
            )
            write_mark(
                thread, PHASE_COMPLETE, current_track(thread), pause.phases[index], pause.phases[index + 1]
            )


@cython.cfunc
def write_heap_sample(thread: ThreadRef, now: i64, size_bytes: i64) -> cython.void:
    text: TextRef = clear_text(cython.address(thread.text))
    put_field(text, b'"cat":"gc","name":"GC heap bytes","args":{"value":', size_bytes)
    put(text, b"}")
    write_mark(thread, PHASE_COUNTER, thread.tid, now, now)


@cython.cfunc
def write_utilization(thread: ThreadRef, now: i64, tracer: GcTracerRef) -> cython.void:
    text: TextRef = clear_text(cython.address(thread.text))
    put_share(text, b'"cat":"gc","name":"GC mutator utilization","args":{"value":', tracer.current_mu)
    put(text, b"}")
    write_mark(thread, PHASE_COUNTER, thread.tid, now, now)


@cython.cfunc
def megabytes(size_bytes: i64) -> str:
    return "?" if size_bytes == ABSENT else f"{size_bytes / 1048576.0:.1f}"


@cython.cfunc
def pause_as_line(pause: GcPauseRef, tracer: GcTracerRef) -> str:
    kind = "Mark-sweep" if pause.major else "Scavenge" if pause.counted else "Marking step"
    line = (
        f"{kind} {megabytes(pause.figures[FIGURE_HEAP_BEFORE])} ({megabytes(pause.mapped_before)}) -> "
        f"{megabytes(pause.figures[FIGURE_HEAP_AFTER])} ({megabytes(pause.mapped_after)}) MB, "
        f"{(pause.end_ns - pause.start_ns) / 1e6:.3f} "
    )
    line += f"/ {to_ns(pause.external_ticks) / 1e6:.3f} ms " if gc_layout.callbacks else "ms "
    mark: GcScope = pause.scopes[SCOPE_MARK]
    rest: GcScope = pause.scopes[SCOPE_INCREMENT]
    if pause.major and mark.steps + rest.steps:
        line += (
            f"(+ {(mark.total_ns + rest.total_ns) / 1e6:.3f} ms in {mark.steps + rest.steps} steps since "
            f"start of marking, biggest step {max(mark.longest_ns, rest.longest_ns) / 1e6:.3f} ms) "
        )
    line += f"(average mu = {tracer.average_mu:.3f}, current mu = {tracer.current_mu:.3f}) "
    line += f"{pause.reason.decode()}; generation {pause.generation}, "
    if pause.figures[FIGURE_EXAMINED] != ABSENT:
        line += f"{pause.figures[FIGURE_EXAMINED]} objects examined, "
    return f"{line}{pause.figures[FIGURE_COLLECTED]} collected"


@cython.cfunc
def pause_as_pairs(pause: GcPauseRef, tracer: GcTracerRef) -> str:
    """Times are milliseconds, as in V8, but exact to the nanosecond."""
    pairs: dict[str, object] = {
        "pause": (pause.end_ns - pause.start_ns) / 1e6,
        "mutator": pause.mutator_ns / 1e6,
        "gc": "ms" if pause.major else "s" if pause.counted else "step",
        "generation": pause.generation,
        "reason": pause.reason.decode(),
    }
    index: cython.int
    for index in range(GC_PHASES if pause.has_phases else 0):
        pairs[GC_PHASE_NAMES[index].decode()] = phase_ns(pause, index) / 1e6
    for index in range(FIGURES):
        if pause.figures[index] != ABSENT:
            pairs[FIGURE_KEYS[index].decode()] = pause.figures[index]
    pairs.update(scope_figures(pause.scopes, "", 1e6))
    pairs.update(derived_figures(tracer))
    words = [
        f"{key}={value:.6f}" if type(value) is float else f"{key}={value}" for key, value in pairs.items()
    ]
    return " ".join(words) + " runtime=cpython"


@cython.cfunc
def print_pause(pause: GcPauseRef, tracer: GcTracerRef, as_pairs: cython.bint) -> cython.void:
    """One write, so that the lines of several processes do not mix."""
    try:
        stamp = f"[{getpid()}:0x0] {pause.end_ns // MILLISECOND:8d} ms: "
        line: bytes = (
            f"{stamp}{pause_as_pairs(pause, tracer) if as_pairs else pause_as_line(pause, tracer)}\n".encode()
        )
    except MemoryError:
        return
    data: Literal = line
    length: cython.size_t = len(line)
    # A full pipe may be waiting for one of the program's own threads to drain it.
    suspended: Address = cython.NULL if stderr_has_room() else PyEval_SaveThread()
    write_file(2, data, length)
    if suspended:
        PyEval_RestoreThread(suspended)


def replay_pauses(script: "list[dict[str, Any]]") -> list[str]:
    """For tests: the name/value lines that a new tracer, started at time 0, gives for these pauses."""
    tracer = cython.declare(GcTracer)
    pause = cython.declare(GcPause)
    reset_tracer(cython.address(tracer))
    lines = []
    index: cython.int
    for given in script:
        reset_pause(cython.address(pause), given["generation"])
        pause.start_ns, pause.end_ns, pause.reason = given["start_ns"], given["end_ns"], b"threshold"
        pause.scope = given.get("scope", ABSENT)
        pause.counted = pause.scope != SCOPE_MARK
        pause.major |= pause.scope == SCOPE_FINALIZE
        for index in range(FIGURES):
            pause.figures[index] = given.get(FIGURE_KEYS[index].decode(), ABSENT)
        add_pause(cython.address(tracer), cython.address(pause))
        lines.append(pause_as_pairs(cython.address(pause), cython.address(tracer)))
    return lines
