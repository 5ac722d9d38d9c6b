"""`with span(...)` without allocating.

The statement binds `__enter__` and `__exit__`, which would cost more than all the rest of an idle span.
Here binding gives back the region itself, which tells by the number of arguments what is wanted.
"""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    Py_TYPE,
    PyType_Modified,
    PyVectorcall_NARGS,
    Raw,
    RawArray,
    Vectorcall,
    make_callable,
)
from cython.cimports.vmtrace.recorder.core.system import Chars

from vmtrace.recorder.core.api import Region, Span, Timer
from vmtrace.recorder.core.proxies import Proxy, make_proxy_callable
from vmtrace.recorder.core.requests import TopLevel
from vmtrace.recorder.core.state import state
from vmtrace.recorder.core.stretches import Stretch

if TYPE_CHECKING:
    from typing import Any


@cython.cfunc
@cython.inline
def enter_region(region: Region) -> Region:
    if state.active or state.forked:
        region.enter()
    return region


@cython.cfunc
@cython.inline
def exit_region(region: Region) -> None:
    if region.scope is not None or region.reentries != 0:
        region.exit()


@cython.cfunc
def decorate_with(region: Region, function: "Any") -> "Any":
    from vmtrace.recorder.decorating import decorate

    return decorate(function, region.copy)


@cython.cfunc
@cython.inline
def use_region(region: Raw, arguments: RawArray, count: cython.Py_ssize_t) -> object:
    if count == 0:
        return enter_region(cython.cast(Region, region))
    if count == 3:
        return exit_region(cython.cast(Region, region))
    if count == 1:
        return decorate_with(cython.cast(Region, region), cython.cast(object, arguments[0]))
    raise TypeError("a span or timer decorates one function")


@cython.cfunc
def call_bound(region: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> object:
    return use_region(region, arguments, -1 if keywords else PyVectorcall_NARGS(count))


@cython.cfunc
def call_unbound(method: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> object:
    positional: cython.Py_ssize_t = PyVectorcall_NARGS(count)
    if keywords or positional == 0 or not isinstance(cython.cast(object, arguments[0]), Region):
        raise TypeError("expected a span or a timer")
    return use_region(arguments[0], arguments + 1, positional - 1)


@cython.final
@cython.cclass
class SpecialMethod(Proxy):
    def __get__(self, instance: object, owner: object) -> object:
        return self if instance is None else instance


@cython.cfunc
def take_the_short_way() -> None:
    region: Region = Region.__new__(Region)
    offset = cython.cast(Chars, cython.address(region.entry)) - cython.cast(Chars, cython.cast(Raw, region))
    for kind in (Region, Span, Timer, TopLevel, Stretch):
        make_callable(kind, offset, False)
    members: Any = cython.cast(object, Py_TYPE(cython.cast(Raw, region)).tp_dict)
    for name in ("__enter__", "__exit__"):
        method: SpecialMethod = SpecialMethod.__new__(SpecialMethod)
        method.entry = cython.cast(Vectorcall, call_unbound)
        method.original = members[name]
        make_proxy_callable(method, True)
        members[name] = method
    PyType_Modified(Py_TYPE(cython.cast(Raw, region)))


take_the_short_way()
