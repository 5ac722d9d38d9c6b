"""The name/value record that `--trace-gc-nvp` prints for a collection, and that newer traces embed."""

import functools
import re
from collections.abc import Mapping

import msgspec

from vmtrace.model.records import MARKING_STEP, Collection

_LARGEST_FIGURE = 2**64

# V8 leaves out some separators, so a number ends where its digits do.
_NUMBER = r"-?\d++(?:\.\d++)?+(?:e[+-]?\d++)?+"
_PAIR = re.compile(rf" *+([a-z_][\w.]*+)=(?:({_NUMBER})%?+|([-a-z()]*+)%?+(?= |$))", re.ASCII)
_NAMES = {
    "s": "Scavenge",
    "mms": "Minor Mark-Sweep",
    "mmc": "Minor Mark-Compact",
    "ms": "Mark-sweep",
    "mc": "Mark-Compact",
    "step": MARKING_STEP,
}
_MINOR = frozenset({"s", "mms", "mmc", "step"})
# The first word of each key that times a part of the pause. `background` and `incremental` lie outside it.
_PHASE = re.compile(
    r"(?:scavenge|mark|clear|evacuate|sweep|finish|prologue|epilogue|heap|complete|external|fast_promote"
    r"|time_to_safepoint|weakness_handling|conservative_stack_scanning|weakref_callbacks|finalizers)(?:\.|$)"
)


def parse_pairs(text: str) -> dict[str, object] | None:
    """Read `pause=1.4 gc=s ...` or a JSON object. None if any of it is garbled."""
    text = text.strip()
    if text.startswith("{"):
        try:
            return msgspec.json.decode(text, type=dict[str, object])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
    pairs: dict[str, object] = {}
    position = 0
    while pair := _PAIR.match(text, position):
        key, number, word = pair.groups()
        if key == "pause" and pairs:
            return None
        if number is None:
            pairs[key] = word
        else:  # A float would round off the 20 digits of a shrinkage.
            pairs[key] = int(number) if len(number) == 20 and number.isdigit() else float(number)
        position = pair.end()
    return pairs if position == len(text) else None


def collection_from_pairs(
    pairs: Mapping[str, object], pid: int, tid: int, end_us: float
) -> Collection | None:
    """The collection that ended at `end_us`. None if the record lacks its pause or its collector."""
    values = {
        key: float(value - 2**64 if 2**63 < value < 2**64 else value)  # V8 prints a shrinkage as unsigned.
        for key, value in pairs.items()
        if isinstance(value, float | int) and abs(value) < _LARGEST_FIGURE
    }
    collector, reason = pairs.get("gc"), pairs.get("reason")
    if values.get("pause", -1.0) < 0 or not isinstance(collector, str) or collector not in _NAMES:
        return None
    pause_us = microseconds(values["pause"])
    return Collection(
        pid,
        tid,
        end_us - pause_us,
        pause_us,
        major=collector not in _MINOR,
        name=_NAMES[collector],
        reason=reason if isinstance(reason, str) and reason else None,
        values=values,
        phases_us={key: microseconds(values[key]) for key in _outermost_phases(tuple(values))},
    )


def microseconds(ms: float) -> float:
    return round(ms * 1000, 3)


@functools.lru_cache(maxsize=64)
def _outermost_phases(keys: tuple[str, ...]) -> list[str]:
    """Leave out `mark.roots` where `mark` is given, so that no time counts twice."""
    phases = {key for key in keys if _PHASE.match(key)}
    return [
        key
        for key in keys
        if key in phases and not any(key[: dot.start()] in phases for dot in re.finditer(r"\.", key[:200]))
    ]
