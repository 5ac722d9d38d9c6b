"""Ways to get in front of a callable without adding a frame or changing what the program sees."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    METH_COEXIST,
    BuiltinRef,
    DescriptorRef,
    MethodDefRef,
    Py_TYPE,
    PyCFunction_Check,
    PyMethod_New,
    PyMethodDescr_Type,
    PyObject_Vectorcall,
    Raw,
    RawArray,
    Vectorcall,
    make_callable,
    start_the_world,
    stop_the_world,
)
from cython.cimports.vmtrace.recorder.core.layout import NameRef
from cython.cimports.vmtrace.recorder.core.process import Patch, PatchRef
from cython.cimports.vmtrace.recorder.core.system import Address, Chars, calloc, u32

from vmtrace.recorder.core.call_hooks import definition_of

if TYPE_CHECKING:
    from typing import Any


@cython.cclass
class Proxy:
    """Calls go to `entry`, and everything else to the original."""

    entry: Vectorcall
    original: object

    def __getattr__(self, name: str) -> object:
        return self.original if name == "__wrapped__" else getattr(self.original, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self) if self.original is None else type(self.original)

    def __repr__(self) -> str:
        return "<vmtrace>" if self.original is None else repr(self.original)

    def __eq__(self, other: object) -> bool:
        return self is other or (self.original is not None and self.original == other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> "Any":
        return self.original.__qualname__  # type: ignore[attr-defined]


@cython.final
@cython.cclass
class Hook(Proxy):
    """Stands in for a Python function, in a module or in a class."""

    position: cython.Py_ssize_t
    kind: u32
    name: NameRef

    def __get__(self, instance: object, owner: object) -> object:
        return self if instance is None else PyMethod_New(self, instance)


@cython.cfunc
def make_proxy_callable(sample: Proxy, binds: cython.bint) -> cython.void:
    start: Chars = cython.cast(Chars, cython.cast(Raw, sample))
    make_callable(type(sample), cython.cast(Chars, cython.address(sample.entry)) - start, binds)


@cython.cfunc
def callback(entry: Vectorcall) -> Proxy:
    """A callable for the interpreter to call, with no argument parsing in between."""
    proxy: Proxy = Proxy.__new__(Proxy)
    proxy.entry = entry
    return proxy


@cython.cfunc
def new_hook(original: object, entry: Vectorcall, kind: u32, position: cython.Py_ssize_t) -> Hook:
    hook: Hook = Hook.__new__(Hook)
    hook.entry = entry
    hook.original = original
    hook.kind = kind
    hook.position = position
    return hook


@cython.cfunc
@cython.inline
def call_original(proxy: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    return PyObject_Vectorcall(
        cython.cast(Raw, cython.cast(Proxy, proxy).original), arguments, count, keywords
    )


@cython.cfunc
@cython.inline
def patch_of(builtin: Raw) -> PatchRef:
    return cython.cast(PatchRef, definition_of(builtin))


@cython.cfunc
def redirect(builtin: Raw, definition: MethodDefRef, entry: Address) -> Address:
    """Returns the previous entry point."""
    previous: Address
    stop_the_world()
    if Py_TYPE(builtin) == cython.address(PyMethodDescr_Type):
        descriptor: DescriptorRef = cython.cast(DescriptorRef, builtin)
        previous = descriptor.vectorcall
        descriptor.d_method = definition
        descriptor.vectorcall = entry
    else:
        function: BuiltinRef = cython.cast(BuiltinRef, builtin)
        previous = function.vectorcall
        function.m_ml = definition
        function.vectorcall = entry
    start_the_world()
    return previous


@cython.final
@cython.cclass
class BuiltinPatch:
    """Redirects a builtin in place, so it keeps its identity and hash, and earlier references see it too.

    The copy of its definition has one more flag, which means nothing here but keeps the interpreter
    from specializing calls past the entry point. Bound methods may hold the copy, so it is never freed.
    """

    builtin: object
    patch: PatchRef
    entry: Vectorcall
    applied: cython.bint

    def apply(self) -> None:
        if not self.applied:
            self.applied = True
            redirect(
                cython.cast(Raw, self.builtin),
                cython.address(self.patch.definition),
                cython.cast(Address, self.entry),
            )

    def undo(self) -> None:
        if self.applied:
            self.applied = False
            original: Address = cython.cast(Address, self.patch.original)
            redirect(cython.cast(Raw, self.builtin), self.patch.original_definition, original)


@cython.cfunc
def new_patch(builtin: object, entry: Vectorcall, name: NameRef, cause: u32) -> BuiltinPatch:
    """None if the program has put something else in the builtin's place, or it takes only a tuple."""
    raw: Raw = cython.cast(Raw, builtin)
    definition: MethodDefRef = definition_of(raw)
    if not definition:
        return None  # type: ignore[return-value]
    original: Address = (
        cython.cast(BuiltinRef, raw).vectorcall
        if PyCFunction_Check(raw)
        else cython.cast(DescriptorRef, raw).vectorcall
    )
    patch: PatchRef = cython.cast(PatchRef, calloc(1, cython.sizeof(Patch))) if original else cython.NULL
    if not patch:
        return None  # type: ignore[return-value]
    patch.definition = definition[0]
    patch.definition.ml_flags |= METH_COEXIST
    patch.original_definition = definition
    patch.original = cython.cast(Vectorcall, original)
    patch.name = name
    patch.cause = cause
    result: BuiltinPatch = BuiltinPatch.__new__(BuiltinPatch)
    result.builtin = builtin
    result.patch = patch
    result.entry = entry
    return result
