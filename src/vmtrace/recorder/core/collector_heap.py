"""What can be learnt of the heap in about constant time.

The collector's state moves between patch releases, and one build of this module serves them all. So it is
found in the running interpreter, from objects that the `gc` module shows, and not through a header.
"""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import (
    ABSENT,
    GcCycleRef,
    GcGenerationRef,
    GcLayout,
    GcLinkRef,
    MemorySample,
    Numbers,
    Py_Version,
    PyGC_IsEnabled,
    PyInterpreterState_Get,
    getpagesize,
    prefetch_neighbours,
    strtoll,
)
from cython.cimports.vmtrace.recorder.core.interpreter import FREE_THREADED, Raw, RawArray
from cython.cimports.vmtrace.recorder.core.system import (
    O_CLOEXEC,
    O_RDONLY,
    Address,
    Addresses,
    Chars,
    close_file,
    i64,
    memset,
    open_file,
    read_file,
)

from vmtrace.recorder.core.state import to_ns

if TYPE_CHECKING:
    from types import ModuleType

gc_layout = cython.declare(GcLayout)
memory_sample = cython.declare(MemorySample)

# Far less than any interpreter's state, and well past the collector's place in it.
SEARCHED_WORDS = cython.declare(cython.int, 2048)


@cython.cfunc
@cython.inline
def link_of(value: Raw) -> GcLinkRef:
    return cython.cast(GcLinkRef, value) - 1


@cython.cfunc
@cython.inline
def link_at(word: cython.size_t) -> GcLinkRef:
    return cython.cast(GcLinkRef, word >> 2 << 2)


@cython.cfunc
def find_gc_layout(gc: "ModuleType") -> cython.bint:
    """Fill `gc_layout`, or leave it empty and return False."""
    memset(cython.address(gc_layout), 0, cython.sizeof(GcLayout))
    if Py_Version >= 0x03100000 or cython.sizeof(Address) != 8:
        return False
    words: RawArray = cython.cast(RawArray, PyInterpreterState_Get())
    garbage, callbacks = gc.garbage, gc.callbacks
    index: cython.int
    for index in range(32, SEARCHED_WORDS):
        if words[index] == cython.cast(Raw, callbacks) and words[index - 1] == cython.cast(Raw, garbage):
            gc_layout.callbacks = words + index
            gc_layout.generations = find_generations(gc)
            gc_layout.has_lists = not FREE_THREADED
            if gc_layout.generations and (FREE_THREADED or find_gc_counts(gc)):
                return True
    memset(cython.address(gc_layout), 0, cython.sizeof(GcLayout))
    return False


@cython.cfunc
def find_generations(gc: "ModuleType") -> GcGenerationRef:
    """They hold the thresholds, and the newest object is last in the youngest one's list."""
    thresholds = gc.get_threshold()
    newest: list[object] = []
    back: cython.int
    for back in range(32, 12, -1):
        young: GcGenerationRef = cython.cast(GcGenerationRef, gc_layout.callbacks - back)
        is_list: cython.bint = FREE_THREADED or link_at(
            link_of(cython.cast(Raw, newest)).next
        ) == cython.address(young.head)
        if is_list and young[0].threshold == thresholds[0] and young[1].threshold == thresholds[1]:
            return young
    return cython.NULL


@cython.cfunc
def find_gc_counts(gc: "ModuleType") -> cython.bint:
    """The counts follow the callbacks. Each layout has something nearby that confirms it."""
    young: Address = gc_layout.generations
    after: Numbers = cython.cast(Numbers, gc_layout.callbacks) + 1
    if Py_Version < 0x030E0000:
        gc_layout.long_lived_total = after
        gc_layout.long_lived_pending = after + 1
        return cython.cast(Addresses, gc_layout.generations + 3)[0] == young
    if Py_Version < 0x030E0500:
        gc_layout.cycle = cython.cast(GcCycleRef, after + 2)
        gc_layout.increments = cython.cast(Numbers, gc_layout.generations + 4) + 3
        plausible: cython.bint = (gc_layout.cycle.visited_space | gc_layout.cycle.phase) >> 1 == 0
        increments: i64 = gc_layout.increments[0]
        return plausible and gc.get_stats()[1]["collections"] == increments
    index: cython.int
    for index in range(3, 8):
        if cython.cast(Addresses, after)[index] == young:
            gc_layout.heap_size = after
            gc_layout.long_lived_total = after + index - 2
            gc_layout.long_lived_pending = after + index - 1
            return True
    return False


@cython.cfunc
def count_generation(generation: cython.int) -> i64:
    """From both ends at once, because each step waits for memory."""
    head: GcLinkRef = cython.address(gc_layout.generations[generation].head)
    front: GcLinkRef = link_at(head.next)
    back: GcLinkRef = link_at(head.previous)
    if front == head:
        return 0
    count: i64 = 0
    while front != back:
        count += 2
        prefetch_neighbours(front)
        prefetch_neighbours(back)
        front = link_at(front.next)
        if front == back:
            return count
        back = link_at(back.previous)
    return count + 1


@cython.cfunc
def was_automatic(generations: GcGenerationRef, generation: i64) -> cython.bint:
    """Whether the interpreter would now have chosen to collect this generation. Callbacks are not told."""
    count: cython.int = generations.count
    threshold: cython.int = generations.threshold
    if not (threshold and PyGC_IsEnabled()):
        return False
    # A collection starts a little after the count passed the threshold, and it may have fallen since.
    if gc_layout.cycle:
        return generation == 1 and count > threshold // 2
    if generation == 0 or FREE_THREADED:
        return generation == 0 and count > threshold
    total: Numbers = gc_layout.long_lived_total
    if generation == 2 and total != cython.NULL and gc_layout.long_lived_pending[0] < total[0] // 4:
        return False
    return count > threshold // 2 and generations[generation].count > generations[generation].threshold


@cython.cfunc
def sample_memory(now: i64, max_age_ns: i64) -> cython.bint:
    """Read the process's size again if the last reading is too old, and say whether it was."""
    if memory_sample.ticks and 0 <= to_ns(now - memory_sample.ticks) < max_age_ns:
        return False
    memory_sample.ticks = now
    memory_sample.private_bytes = memory_sample.mapped_bytes = ABSENT
    descriptor: cython.int = open_file(b"/proc/self/statm", O_RDONLY | O_CLOEXEC, 0)
    if descriptor < 0:
        return False
    content = cython.declare(cython.char[160])  # type: ignore[misc,valid-type]
    length: i64 = read_file(descriptor, content, 159)
    close_file(descriptor)
    if length <= 0:
        return False
    content[length] = 0
    pages = cython.declare(i64[6])  # Size, resident, shared, text, libraries, data.  # type: ignore[misc,valid-type]
    rest: Chars = content
    index: cython.int
    for index in range(6):
        pages[index] = strtoll(rest, cython.address(rest), 10)
    memory_sample.private_bytes = (pages[1] - pages[2]) * getpagesize()  # The spool counts as shared.
    memory_sample.mapped_bytes = pages[5] * getpagesize()
    return True
