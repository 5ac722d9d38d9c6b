"""The text of a transition, in V8's layout, and of the optimization events of one function."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches.caches.bytecode import KIND_NAMES, key_of
from vmtrace.recorder.inline_caches.caches.classes import class_name
from vmtrace.recorder.inline_caches.caches.output import output, quoted, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@cython.final
@cython.cclass
class Describer:
    """Describes the sites of one code object, in rising order, and quotes its names only once."""

    code: Any
    names: str
    positions: Any
    position: Any
    position_index: cython.long

    def __init__(self, code: Any) -> None:
        self.code = code
        self.names = f'"functionName":{quoted(code.co_qualname)},"scriptName":{quoted(code.co_filename)}'
        if native.PyUnicode_FromObject(code.co_name) in ("__init__", "__new__"):
            self.names += ',"constructor":1'
        self.positions = code.co_positions()
        self.position_index = -1

    @cython.cfunc
    def site(self, cache: native.CacheRef) -> str:
        """The JSON members that say which site this is."""
        offset: cython.long = cache.offset
        while self.position_index < offset:
            self.position = next(self.positions, (None, None, None, None))
            self.position_index += 1
        line, end_line, column, end_column = self.position
        text = f'"type":"{KIND_NAMES[cache.kind]}",{self.names},"offset":{2 * offset}'
        if line is not None:
            text += f',"lineNum":{to_json(line)}'
        if column is not None:
            text += f',"columnNum":{to_json(column + 1)}'
        if end_column is not None and end_line == line:
            text += f',"endColumnNum":{to_json(end_column + 1)}'
        key = key_of(self.code, cache)
        return f'{text},"key":{quoted(key)}' if key else text


@cython.cfunc
def map_members(cls: object, tag: cython.uint) -> str:
    """V8's `map` is our class and its version tag."""
    name = "" if cls is None else class_name(cls)
    return f',"map":{quoted(f"{name}#{tag}")}'


@cython.cfunc
def add_transition(site: str, cache: native.CacheRef, state: cython.int, more: str) -> cython.void:
    old: cython.Py_UCS4 = cache.state
    new: cython.Py_UCS4 = state
    output.add_record(f'{{{site},"state":"({old}->{new})"{more}}}')


@cython.cfunc
def add_optimization(name: str, code: Any, count: cython.int, reason: Any) -> cython.void:
    if count:
        site = [code.co_qualname, code.co_filename, code.co_firstlineno]
        output.event(name, to_json({"site": site, "count": count, "reason": reason}))
