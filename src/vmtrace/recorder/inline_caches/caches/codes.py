"""The code objects being watched. None is kept alive: each tells us when it is freed."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches import opcodes
from vmtrace.recorder.inline_caches.caches.bytecode import find_caches
from vmtrace.recorder.inline_caches.caches.output import output, resume_collector
from vmtrace.recorder.inline_caches.caches.pacing import Pace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CACHES = cython.declare(cython.long, 500_000)
OWN_FOLDER = cython.declare(str, opcodes.__file__.rpartition("/recorder/")[0] + "/")
CODE_CREATED = cython.declare(cython.int, 0)


@cython.final
@cython.no_gc
@cython.cclass
class Watched:
    code: cython.size_t
    """0 once it is freed."""
    index: cython.Py_ssize_t
    checksum: cython.ulonglong
    caches: native.CacheRef
    cache_count: cython.int
    heat: cython.int
    """How many more polls may find it unchanged before it counts as cold."""
    polled_at: cython.long
    polled_ns: cython.longlong
    on_top_at: cython.long
    """The last tick at which a thread was found in it."""
    on_top_count: cython.int
    """How often that has happened lately."""
    is_ignored: cython.bint
    suspects: dict[int, Any]
    executors: list[object]

    def __dealloc__(self) -> None:
        self.drop_caches()

    @cython.cfunc
    @cython.exceptval(check=False)
    def has_changed(self) -> cython.bint:
        """A checksum instead of a copy, which would double the memory that bytecode takes."""
        units = native.live_units(self.code)
        length: cython.Py_ssize_t = native.unit_count(self.code)
        total: cython.ulonglong = units[length - 1] if length else 0
        index: cython.Py_ssize_t
        for index in range(0, length - 1, 2):
            total = (total << 5 | total >> 59) + native.words_at(units, index)
        changed: cython.bint = total != self.checksum
        self.checksum = total
        return changed

    @cython.cfunc
    def note_on_top(self, tick: cython.long) -> cython.void:
        if tick != self.on_top_at:
            self.on_top_count = min(self.on_top_count + 1, 2) if tick - self.on_top_at <= 4 else 1
            self.on_top_at = tick

    @cython.cfunc
    def decode(self) -> cython.void:
        code = native.object_at(self.code)
        if native.PyUnicode_FromObject(code.co_filename).startswith(OWN_FOLDER):
            self.is_ignored = True
            return
        units = native.live_units(self.code)
        length: cython.Py_ssize_t = native.unit_count(self.code)
        count: cython.int = find_caches(units, length, cython.NULL)
        if count < 0:
            # Only as a second resort, because the code object keeps this copy for good.
            bytecode: bytes = native.plain_bytecode(code)
            units = cython.cast(cython.p_ushort, cython.cast(cython.p_char, bytecode))
            count = find_caches(units, length, cython.NULL)
        if count <= 0:
            return
        if codes.cache_count + count > MAX_CACHES:
            self.is_ignored = True
            output.count_lost("inline-cache sites past the limit", count)
            return
        memory = native.PyMem_Realloc(cython.NULL, count * cython.sizeof(native.Cache))
        if not memory:
            raise MemoryError
        self.caches = cython.cast(native.CacheRef, memory)
        self.cache_count = find_caches(units, length, self.caches)
        codes.cache_count += count

    @cython.cfunc
    @cython.exceptval(check=False)
    def drop_caches(self) -> cython.void:
        native.PyMem_Free(self.caches)
        codes.cache_count -= self.cache_count
        self.caches = cython.NULL
        self.cache_count = 0


@cython.final
@cython.cclass
class Codes:
    everything: list[Watched]
    hot: list[Watched]
    cache_count: cython.long
    extra_index: cython.Py_ssize_t
    watcher: cython.int
    young_pace: Pace
    old_pace: Pace
    last_look: Any
    """Called with each Watched whose code is about to be freed."""

    def __init__(self) -> None:
        self.everything = []
        self.hot = []
        self.extra_index = self.watcher = -1
        self.young_pace = Pace(100)
        self.old_pace = Pace(200)

    @cython.cfunc
    def open(self, last_look: Any) -> cython.void:
        self.last_look = last_look
        if self.extra_index < 0:
            self.extra_index = native.request_extra(cython.cast(cython.p_void, on_code_freed))
        if opcodes.HAS_MONITORING:
            self.watcher = native.add_code_watcher(cython.cast(cython.p_void, on_code_event))
        if self.extra_index < 0 or (opcodes.HAS_MONITORING and self.watcher < 0):
            raise RuntimeError("other tools use all the hooks for code objects")
        native.visit_objects(cython.cast(cython.p_void, on_object), False)

    @cython.cfunc
    def close(self) -> cython.void:
        if self.watcher >= 0:
            native.remove_code_watcher(self.watcher)
            self.watcher = -1
        while self.everything:
            last: Watched = self.everything[-1]
            native.set_extra(last.code, self.extra_index, 0)  # This calls on_code_freed.
        self.hot = []

    @cython.cfunc
    def discover(self, thoroughly: cython.bint) -> cython.void:
        """3.11 does not announce new code, so look for functions among the collector's objects."""
        if opcodes.HAS_MONITORING:
            return
        visit = cython.cast(cython.p_void, on_object)
        if thoroughly:
            native.visit_objects(visit, False)
        elif self.old_pace.begin():
            native.visit_objects(visit, False)
            self.old_pace.end()
        elif self.young_pace.begin():
            native.visit_objects(visit, True)
            self.young_pace.end()

    @cython.cfunc
    def watch(self, code: Any, is_new: cython.bint) -> Watched:
        address = native.get_extra(code, self.extra_index)
        if address:
            return cython.cast(Watched, native.object_at(address))
        watched: Watched = Watched.__new__(Watched)
        watched.code = native.address_of(code)
        watched.index = len(self.everything)
        native.set_extra(watched.code, self.extra_index, native.address_of(watched))
        self.everything.append(watched)
        if is_new:
            watched.has_changed()
        else:
            for constant in code.co_consts:
                if native.PyCode_Check(constant):
                    self.watch(constant, False)
        return watched

    @cython.cfunc
    def warm(self, watched: Watched) -> cython.void:
        if not watched.heat:
            self.hot.append(watched)
        watched.heat = min(watched.heat + 3, 16)

    @cython.cfunc
    def forget(self, watched: Watched) -> cython.void:
        last: Watched = self.everything.pop()
        if last is not watched:
            self.everything[watched.index] = last
            last.index = watched.index
        watched.code = 0
        watched.executors = watched.suspects = None  # type: ignore[assignment]
        watched.drop_caches()


codes = cython.declare(Codes, Codes())


@cython.cfunc
@cython.exceptval(check=False)
def on_object(address: cython.size_t, _: cython.p_void) -> cython.int:
    if native.is_function_at(address):  # Taking a reference to everything would copy a forked child's heap.
        codes.watch(native.function_code(native.object_at(address)), False)
    return 1  # Go on.


@cython.cfunc
@cython.exceptval(check=False)
def on_code_event(event: cython.int, address: cython.size_t) -> cython.int:
    if event == CODE_CREATED and output.active:
        try:
            codes.watch(native.object_at(address), True)
        except Exception as error:
            output.fail(error)
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def on_code_freed(extra: cython.size_t) -> cython.void:
    if extra:
        watched: Watched = native.object_at(extra)
        native.call_on_dying(cython.cast(cython.p_void, take_leave), watched.code, watched)


@cython.cfunc
@cython.exceptval(check=False)
def take_leave(watched: Watched) -> cython.void:
    """All of this runs with the program's exception set aside: a failed compile frees code as it raises."""
    collecting = native.PyGC_Disable()
    try:
        if output.active:
            codes.last_look(watched)
    except Exception as error:
        output.fail(error)
    codes.forget(watched)
    resume_collector(collecting)
