"""What one site sees during a burst: its operands' classes, and how often a cache would have missed."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches import opcodes
from vmtrace.recorder.inline_caches.caches.bytecode import (
    ARITHMETIC,
    CALL,
    GLOBAL,
    KEYED_LOAD,
    KEYED_STORE,
    STORE,
    key_of,
)
from vmtrace.recorder.inline_caches.caches.classes import (
    MISSING,
    class_name,
    file_of,
    find_in_class,
    find_owner,
    is_our_hook,
)
from vmtrace.recorder.inline_caches.caches.suspects import Suspect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_RECEIVERS = cython.declare(cython.int, 32)
MISSES_TO_RESPECIALIZE = cython.declare(cython.int, 53)
CALL_KW = cython.declare(cython.int, opcodes.OPCODES.get("CALL_KW", -1))
LOADS_IGNORE_DICT = cython.declare(cython.bint, opcodes.LOADS_IGNORE_DICT)
# The length of `return self.name`: four instructions and their caches.
TRIVIAL_UNITS = cython.declare(
    cython.int,
    3
    + opcodes.CACHE_UNITS[opcodes.OPCODES["RESUME"]]
    + 1
    + opcodes.CACHE_UNITS[opcodes.OPCODES["LOAD_ATTR"]],
)
SlotType = cython.declare(object, type(vars(slice)["start"]))


@cython.final
@cython.no_gc
@cython.cclass
class Receiver:
    count: cython.long
    fields: dict[str, object]
    reference: Any
    """A weak reference to the class, at attribute sites."""
    has_getattr: cython.bint
    from_getattr: cython.long


@cython.final
@cython.no_gc
@cython.cclass
class Tally:
    suspect: Suspect
    kind: cython.int
    name: str
    height: cython.Py_ssize_t
    """The frame's slots in use: its variables, then its stack."""
    operands: cython.int
    executions: cython.long
    misses: cython.long
    cached: cython.size_t
    stamp: cython.size_t
    generation: cython.size_t
    receivers: dict[int, Receiver]

    def __init__(self, suspect: Suspect, code: Any, depth: cython.int) -> None:
        cache = cython.address(suspect.watched.caches[suspect.index])
        self.suspect = suspect
        self.kind = cache.kind
        self.name = key_of(code, cache)
        self.height = native.local_count(code) + depth
        self.receivers = {}
        if self.kind == CALL:
            self.operands = cache.argument + 2 + (cache.plain == CALL_KW)
        else:
            self.operands = 0 if self.kind == GLOBAL else 1 if self.kind <= STORE else 2
        if self.operands > depth:
            raise ValueError("an instruction takes more than the stack holds")

    @cython.cfunc
    def sample(self, frame: object) -> cython.void:
        saved = native.saved_height(frame)
        if saved >= 0 and saved != self.height:
            return
        if self.kind == GLOBAL:
            self.predict(self.namespace_version(native.frame_globals(frame)))
            return
        lowest: cython.Py_ssize_t = self.height - self.operands
        if self.kind == CALL and not native.slot_address(frame, lowest):
            lowest += 1  # Before 3.13 an empty slot lies under a callee that is no method.
        first = native.object_at(native.slot_address(frame, lowest))
        if self.kind <= STORE:
            self.sample_attribute(first)
        elif self.kind == CALL:
            self.sample_call(first)
        else:
            self.sample_operands(type(first), type(native.object_at(native.slot_address(frame, lowest + 1))))

    @cython.cfunc
    def predict(self, guard: cython.size_t) -> cython.void:
        """Play CPython's cache, which is switched off during the burst. A guard of 0 never matches."""
        if not self.executions:
            self.cached = guard
        self.executions += 1
        if guard != self.cached or not guard:
            self.misses += 1
            if not self.misses % MISSES_TO_RESPECIALIZE:
                self.cached = guard

    @cython.cfunc
    def namespace_version(self, namespace: object) -> cython.size_t:
        if type(namespace) is dict and native.keys_stamp(namespace) != self.stamp:
            self.stamp = native.keys_stamp(namespace)
            self.generation += 1
        return self.generation

    @cython.cfunc
    def tally(self, key: cython.size_t) -> Receiver | None:
        """Count one. A new receiver has no fields yet, and there is none once the table is full."""
        receiver: Receiver | None = self.receivers.get(key)
        if receiver is None:
            if len(self.receivers) == MAX_RECEIVERS:
                return None
            receiver = self.receivers[key] = Receiver.__new__(Receiver)
        receiver.count += 1
        return receiver

    @cython.cfunc
    def sample_operands(self, left: object, right: object) -> cython.void:
        key: cython.size_t = native.address_of(left)
        is_keyed: cython.bint = self.kind in (KEYED_LOAD, KEYED_STORE)
        if not is_keyed or left is not dict:
            key += 31 * native.address_of(right)
        self.predict(key)
        receiver = self.tally(key)
        if receiver is not None and receiver.fields is None:
            receiver.fields = {"name": class_name(left), "id": native.address_of(left)}
            if self.kind >= ARITHMETIC or left is not dict:
                receiver.fields["right"] = class_name(right)

    @cython.cfunc
    def sample_call(self, callee: Any) -> cython.void:
        """Callees that are not Python functions count as one, as the recorder replaces some of them."""
        if native.PyMethod_Check(callee):
            callee = callee.__func__
        code = native.function_code(callee) if native.PyFunction_Check(callee) else None
        self.predict(native.address_of(code))
        receiver = self.tally(native.address_of(code))
        if receiver is not None and receiver.fields is None:
            name = "(native)" if code is None else native.PyUnicode_FromObject(code.co_qualname)
            receiver.fields = {"name": name, "id": native.address_of(code)}

    @cython.cfunc
    def sample_attribute(self, instance: object) -> cython.void:
        is_class: cython.bint = native.PyType_Check(instance)
        cls = instance if is_class else type(instance)
        namespace: cython.size_t = 0 if is_class else native.instance_dict(instance)
        variant: cython.size_t = 2 if is_class else namespace != 0
        tag = native.version_tag(cls)
        if native.PyModule_Check(instance):
            self.predict(self.namespace_version(native.object_at(namespace)))
        else:
            layout: cython.size_t = variant & 2 if LOADS_IGNORE_DICT and self.kind != STORE else variant
            self.predict(cython.cast(cython.size_t, tag) << 2 | layout if tag else 0)
        receiver = self.tally(native.address_of(cls) + variant)
        if receiver is None:
            return
        if receiver.fields is None:
            receiver.reference = native.PyWeakref_NewRef(cls, None)
            receiver.fields = describe_receiver(instance, cls, self.name, self.kind == STORE)
            receiver.has_getattr = receiver.fields["lookup"] == "instance" and receiver.fields["hasGetattr"]
        if receiver.has_getattr:
            try:
                native.PyObject_GenericGetAttr(instance, self.name)  # No descriptor has this name.
            except AttributeError:
                receiver.from_getattr += 1


@cython.cfunc
def describe_receiver(instance: Any, cls: object, name: str, is_store: cython.bint) -> dict[str, object]:
    kind = "instance" if native.is_mutable(cls) else "native"
    namespace = native.object_at(native.instance_dict(instance))
    own: cython.Py_ssize_t = native.slot_count(cls)
    own += len(namespace) if type(namespace) is dict else native.shared_key_count(cls)
    if instance is cls:
        kind, namespace = "class", None
    elif native.PyModule_Check(instance):
        kind = "module"
    getattr_owner = find_owner(cls, "__getattr__") if kind == "instance" and not is_store else None
    return {
        "name": class_name(cls),
        "id": native.address_of(cls),
        "instanceType": kind,
        "file": file_of(cls if getattr_owner is None else getattr_owner),
        "dict": namespace is not None,
        "split": native.shares_keys(namespace),
        "inline": kind == "instance" and native.starts_inline(cls),
        "own": None if kind == "class" else own,
        "lookup": lookup_of(cls, name, is_store) if kind != "class" else "class",
        "hasGetattr": getattr_owner is not None,
    }


@cython.cfunc
def lookup_of(cls: object, name: str, is_store: cython.bint) -> str:
    """How instances of a class get at an attribute."""
    if native.PyFunction_Check(find_in_class(cls, "__setattr__" if is_store else "__getattribute__")):
        return "overridden"
    found = find_in_class(cls, name)
    if found is MISSING:
        return "instance"
    if is_our_hook(found):
        return "vmtrace"
    if type(found) is property:
        return "trivial property" if is_trivial(found.fget) and not is_store else "property"
    if type(found) is SlotType or native.PyFunction_Check(found):
        return "slot" if type(found) is SlotType else "method"
    return "descriptor" if native.is_descriptor(found) else "class"


@cython.cfunc
def is_trivial(getter: object) -> cython.bint:
    if not native.PyFunction_Check(getter):
        return False
    code = native.function_code(getter)
    return len(code.co_names) == 1 and native.unit_count(native.address_of(code)) == TRIVIAL_UNITS
