"""V8's layout of inline-cache records, `args["ic-stats"].data`. vmtrace's own traces use it too."""

from collections.abc import Iterator
from typing import Any

import msgspec

from vmtrace.model.records import IcRecord

UNREADABLE = "unreadable inline-cache records"


class Entry(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """One element of `data`. V8 writes flags as 0 and 1, and may leave out anything but `type`."""

    type: str
    state: str = ""
    function_name: str = ""
    script_name: str = ""
    offset: int | None = None
    line_num: int | None = None
    column_num: int | None = None
    key: str | None = None
    map: str | None = None
    dict: bool | None = None
    own: int | None = None
    instance_type: str | int | None = None
    constructor: bool = False
    optimized: bool = False
    reason: str | None = None
    end_column_num: int | None = None
    specialization: str | None = None


def split_state(state: str) -> tuple[str, str, str | None]:
    """Split `(1->P.STORE+COW)` into old state, new state and modifier.

    A dot is also a state, as in `(0->.)`, so the parts are found by position.
    """
    if state[:1] != "(" or state[2:4] != "->" or len(state) < 6:
        return "", "", None
    return state[1], state[4], state[5:].removesuffix(")").lstrip(".") or None


def ic_records(stats: object, pid: int, lost: dict[str, int]) -> Iterator[IcRecord]:
    """Decode the value of `args["ic-stats"]`: an object, or JSON text as in Perfetto's protobuf.

    What cannot be read is counted in `lost`.
    """
    elements = _elements(stats)
    if elements is None:
        lost[UNREADABLE] = lost.get(UNREADABLE, 0) + 1
    for element in elements or ():
        try:
            yield record_of(msgspec.convert(element, Entry, strict=False), pid)
        except (msgspec.ValidationError, UnicodeError):
            lost[UNREADABLE] = lost.get(UNREADABLE, 0) + 1


def _elements(stats: object) -> list[Any] | None:
    if isinstance(stats, str | bytes | msgspec.Raw):
        try:
            stats = msgspec.json.decode(stats)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
    data = stats.get("data") if isinstance(stats, dict) else None
    return data if isinstance(data, list) else None


def record_of(entry: Entry, pid: int) -> IcRecord:
    old_state, new_state, modifier = split_state(entry.state)
    return IcRecord(
        pid=pid,
        type=entry.type,
        old_state=old_state,
        new_state=new_state,
        function_name=entry.function_name,
        script_name=entry.script_name,
        offset=entry.offset,
        line_num=entry.line_num,
        column_num=entry.column_num,
        key=entry.key,
        map=entry.map,
        dictionary_mode=entry.dict,
        own=entry.own,
        instance_type=None if entry.instance_type is None else str(entry.instance_type),
        constructor=entry.constructor,
        optimized=entry.optimized,
        modifier=modifier,
        reason=entry.reason,
        end_column_num=entry.end_column_num,
        specialization=entry.specialization,
    )


def ic_entry(record: IcRecord) -> object:
    """The reverse: `record` as an element of `data`, for msgspec to encode."""
    modifier = f".{record.modifier}" if record.modifier else ""
    shared = {name: getattr(record, name) for name in Entry.__struct_fields__ if hasattr(record, name)}
    return Entry(
        **shared, state=f"({record.old_state}->{record.new_state}{modifier})", dict=record.dictionary_mode
    )
