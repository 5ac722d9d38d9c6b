"""How the collection events of docs/trace-format.md become records."""

from typing import Any

from msgspec import Struct, ValidationError
from msgspec.json import Decoder

from vmtrace.model.records import Collection, Site


class _Event(Struct, gc=False):
    name: str
    pid: int
    tid: int
    ts: float
    dur: float
    args: dict[str, int | float | str | Site | dict[str, float] | bool | None] = {}


_events = Decoder(list[_Event]).decode


def collections(batch: bytes) -> list[Collection]:
    """A trace can hold millions, so the decoded `args` become `values` without being copied."""
    records = []
    for event in _events(batch):
        values: dict[str, Any] = event.args
        take = values.pop
        reason, site, owner = take("reason", ""), take("site", None), take("event", None)
        phases_us = take("phases", {})
        if not (
            type(reason) is str
            and type(phases_us) is dict
            and (type(site) is Site or site is None)
            and (owner is None or type(owner) is int)
        ):
            raise ValidationError("A collection has an argument of the wrong type.")
        try:
            sum(values.values())  # The quickest test that they are all numbers.
        except (TypeError, OverflowError):
            values = {key: value for key, value in values.items() if type(value) in (int, float)}
        name = event.name
        records.append(
            Collection(
                event.pid,
                event.tid,
                event.ts,
                event.dur,
                name == "GC_Major",
                name,
                reason or None,
                site,
                owner,
                values,
                phases_us,
            )
        )
    return records
