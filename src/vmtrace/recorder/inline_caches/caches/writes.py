"""Assignments to classes. Each takes the class's version tag away, and with it every cache that holds it.

Type watchers would not do: 3.11 has none, they do not name the attribute, they must be set on each class
beforehand, and they fall silent once a class is out of tags. So `type`'s own setter is wrapped.
"""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches.caches.classes import class_name, is_our_hook, subclasses_of
from vmtrace.recorder.inline_caches.caches.codes import OWN_FOLDER
from vmtrace.recorder.inline_caches.caches.output import output, resume_collector, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_WRITES = cython.declare(cython.int, 4096)
QUIET_NS = cython.declare(cython.longlong, 1_000_000_000)


@cython.final
@cython.no_gc
@cython.cclass
class Write:
    """The assignments from one line to one attribute of one class."""

    reference: Any
    fields: dict[str, object]
    count: cython.longlong
    unreported: cython.longlong
    reported_ns: cython.longlong
    written_ns: cython.longlong


@cython.final
@cython.cclass
class Writes:
    original_setter: cython.size_t
    by_class: dict[int, dict[tuple[str, str, int], Write]]
    size: cython.int
    pending: list[Write]
    before_first_write: Any

    @cython.cfunc
    def open(self, before_first_write: Any) -> cython.void:
        self.before_first_write = before_first_write
        self.clear()
        # All interpreters share `type`, and one that exists already would reject a setter it does not know.
        if not self.original_setter and native.is_only_interpreter():
            self.original_setter = native.setter_of(type)
            self.wrap(type)

    @cython.cfunc
    def wrap(self, metaclass: object) -> cython.void:
        """This is never undone, because new metaclasses copy the setter. Unrecorded, it only passes on."""
        ours = cython.cast(cython.size_t, cython.cast(cython.p_void, set_class_attribute))
        if native.setter_of(metaclass) == self.original_setter:
            native.replace_setter(metaclass, ours)
        for name in ("__setattr__", "__delattr__"):
            wrapper = native.namespace_of(metaclass).get(name)
            if native.wrapped_by(wrapper) == self.original_setter:
                native.replace_wrapped(wrapper, ours)
        for subclass in subclasses_of(metaclass):
            self.wrap(subclass)

    @cython.cfunc
    def clear(self) -> cython.void:
        self.by_class = {}
        self.pending = []
        self.size = 0

    @cython.cfunc
    def find(self, cls: object, name: str) -> Write | None:
        frame = native.frame_of(native.this_thread())
        if frame is None:
            return None
        code = native.frame_code(frame)
        key = (name, native.PyUnicode_FromObject(code.co_filename), native.frame_line(frame))
        write: Write | None = None
        known = self.by_class.get(native.address_of(cls))
        if known is not None:
            write = known.get(key)
        if write is not None and write.reference() is cls:
            return write
        if key[1].startswith(OWN_FOLDER):
            return None
        self.before_first_write(key[1])
        if self.size == MAX_WRITES:
            self.report(True)
            self.clear()
        write = Write.__new__(Write)
        write.reference = native.PyWeakref_NewRef(cls, None)
        site = [native.PyUnicode_FromObject(code.co_qualname), key[1], key[2]]
        write.fields = {"class": class_name(cls), "attribute": name, "site": site}
        self.by_class.setdefault(native.address_of(cls), {})[key] = write
        self.size += 1
        return write

    @cython.cfunc
    def count(self, write: Write, invalidated: cython.bint) -> cython.void:
        write.count += 1
        write.written_ns = native.wall_ns()
        if invalidated:
            write.unreported += 1
            if write.unreported == 1:
                self.pending.append(write)
            if write.count == 1:
                self.report_one(write)  # At once, so that the event has the time and thread of the write.
                self.pending.pop()

    @cython.cfunc
    def report_one(self, write: Write) -> cython.void:
        output.event("InvalidateClass", to_json(write.fields | {"count": write.unreported}))
        write.unreported = 0
        write.reported_ns = native.wall_ns()

    @cython.cfunc
    def report(self, everything: cython.bint) -> cython.void:
        """A line that keeps writing gets one event a second."""
        waiting = []
        write: Write
        for write in self.pending:
            if (
                everything
                or write.reported_ns < native.wall_ns() - QUIET_NS
                or write.count == write.unreported + 1
            ):
                self.report_one(write)
            else:
                waiting.append(write)
        self.pending = waiting

    @cython.cfunc
    def busiest(self, cls: object, since_ns: cython.longlong) -> Any:
        """Describe the line that writes most to a class or its bases, preferring one that still does."""
        best: Write | None = None
        write: Write
        for base in native.mro_of(cls) or ():
            for write in self.by_class.get(native.address_of(base), {}).values():
                if write.reference() is base and (
                    best is None
                    or (write.written_ns >= since_ns, write.count) > (best.written_ns >= since_ns, best.count)
                ):
                    best = write
        if best is None:
            return None
        return best.fields | {"count": best.count, "ongoing": best.written_ns >= since_ns}


writes = cython.declare(Writes, Writes())


@cython.cfunc
@cython.exceptval(-1)
def set_class_attribute(cls: object, name: object, value: cython.p_void) -> cython.int:
    tag = native.version_tag(cls)
    write: Write | None = None
    if (tag or native.is_out_of_versions(cls)) and output.active and native.in_main_interpreter():
        write = find_write(cls, name, cython.cast(cython.size_t, value))
    native.call_setter(writes.original_setter, cls, name, value)
    if write is not None and output.active:
        collecting = native.PyGC_Disable()
        try:
            writes.count(write, tag != 0 and native.version_tag(cls) != tag)
        except Exception as error:
            output.fail(error)
        resume_collector(collecting)
    return 0


@cython.cfunc
def find_write(cls: object, name: Any, value: cython.size_t) -> Write | None:
    collecting = native.PyGC_Disable()
    try:
        if type(name) is str and native.is_mutable(cls) and not is_our_hook(native.object_at(value)):
            return writes.find(cls, name)
    except Exception as error:
        output.fail(error)
    finally:
        resume_collector(collecting)
    return None
