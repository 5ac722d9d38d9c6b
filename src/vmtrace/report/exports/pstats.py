"""The function stats as cProfile would have saved them, for `pstats`, snakeviz and gprof2dot."""

import marshal
from collections import defaultdict
from operator import add
from typing import BinaryIO

from vmtrace.errors import VmtraceError
from vmtrace.model.records import Function
from vmtrace.model.trace import Trace

_Key = tuple[str, int, str]
_Figures = tuple[float, ...]
_NONE = (0, 0, 0.0, 0.0)


def write_pstats(trace: Trace, file: BinaryIO) -> None:
    functions = list(trace.scan(Function))
    if not functions:
        advice = (
            "Record with `--enable functions`." if trace.info.runtime == "cpython" else "Only CPython's do."
        )
        raise VmtraceError(f"{trace.info.source} has no function stats, which pstats needs. {advice}")
    keys = {(function.pid, function.id): _key(function) for function in functions}
    totals: dict[_Key, _Figures] = {}
    callers: dict[_Key, dict[_Key, _Figures]] = defaultdict(dict)
    for function in functions:
        key = _key(function)
        # A function's row starts with the calls that were not recursive; a caller's row, with all calls.
        counts = (function.count - function.recursive, function.count)
        _accumulate(totals, key, (*counts, function.self_us / 1e6, function.total_us / 1e6))
        for call in function.callers:
            if caller := keys.get((function.pid, call.caller)):
                counts = (call.count, call.count - call.recursive)
                _accumulate(callers[key], caller, (*counts, call.self_us / 1e6, call.total_us / 1e6))
    file.write(marshal.dumps({key: (*figures, callers[key]) for key, figures in totals.items()}))


def _key(function: Function) -> _Key:
    return (function.file, function.line, function.name) if function.file else ("~", 0, f"<{function.name}>")


def _accumulate(table: dict[_Key, _Figures], key: _Key, figures: _Figures) -> None:
    table[key] = tuple(map(add, table.get(key, _NONE), figures))
