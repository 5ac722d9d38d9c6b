"""From a version tag to its class, and what can be told about a class without running its code."""

import sys

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches.caches.pacing import Pace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

subclasses_of: Any = type.__subclasses__
MISSING = cython.declare(object, object())


@cython.final
@cython.cclass
class Tags:
    """Remembers old tags too, so that a class which has changed can still be named."""

    references: dict[int, Any]
    live: cython.long
    pace: Pace
    is_fresh: cython.bint
    """No class can have got a tag since the last walk."""

    def __init__(self) -> None:
        self.references = {}
        self.pace = Pace(30)

    @cython.cfunc
    def class_of(self, tag: cython.uint) -> Any:
        """None if the class is gone, or lost the tag before it was seen."""
        if tag not in self.references and not self.is_fresh and self.pace.begin():
            self.refresh()
            self.pace.end()
        reference = self.references.get(tag)
        return None if reference is None else reference()

    @cython.cfunc
    def refresh(self) -> cython.void:
        if len(self.references) > 2 * self.live + 1000:
            self.references = {}
        self.live = 0
        self.is_fresh = True
        pending: list[Any] = [object]
        while pending:
            cls = pending.pop()
            self.live += 1
            if native.version_tag(cls) not in self.references:
                # Its bases already hold this very weak reference, so nothing is allocated.
                self.references[native.version_tag(cls)] = native.PyWeakref_NewRef(cls, None)
            for subclass in subclasses_of(cls):
                if native.version_tag(subclass) and native.base_of(subclass) is cls:
                    pending.append(subclass)


tags = cython.declare(Tags, Tags())


@cython.cfunc
def class_name(cls: object) -> str:
    return native.PyUnicode_FromObject(native.name_of(cls))


@cython.cfunc
def find_owner(cls: object, name: str) -> Any:
    """The first class in the method resolution order that defines `name`, or None."""
    for base in native.mro_of(cls) or ():
        if name in native.namespace_of(base):
            return base
    return None


@cython.cfunc
def find_in_class(cls: object, name: str) -> Any:
    owner = find_owner(cls, name)
    return MISSING if owner is None else native.namespace_of(owner)[name]


@cython.cfunc
def file_of(cls: object) -> Any:
    """The file of the module that defines a class, or None."""
    name = native.namespace_of(cls).get("__module__")
    module = sys.modules.get(name) if type(name) is str else None
    if not native.is_mutable(cls) or not native.PyModule_Check(module):
        return None
    file = native.object_at(native.instance_dict(module)).get("__file__")
    return file if type(file) is str else None


@cython.cfunc
def is_our_hook(value: object) -> cython.bint:
    """Whether this is what the recorder put in place of a function."""
    return native.full_name_of(type(value)).startswith("vmtrace.")
