"""One row for each pause, with every figure that its source gives."""

import csv
from collections.abc import Sequence
from typing import TextIO

from vmtrace.analysis.gc.pauses import figure, unknown_key
from vmtrace.model.records import Collection
from vmtrace.model.trace import Trace
from vmtrace.report.terminal import inert

_COLUMNS = ["source", "pid", "tid", "start_us", "pause_us", "name", "major", "reason", "site"]


def write_collections(traces: Sequence[Trace], keys: Sequence[str], file: TextIO) -> None:
    """With `keys`, only those figures follow the fixed columns."""
    known: dict[str, object] = {}
    for trace in traces:
        for collection in trace.scan(Collection):
            known |= collection.values
            known |= {f"{phase}_us": us for phase, us in collection.phases_us.items()}
    for key in keys:
        if key not in known and key not in _COLUMNS:
            raise unknown_key(key, known)
    keys = [key for key in keys or known if key not in _COLUMNS]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*_COLUMNS, *map(inert, keys)])
    for trace in traces:
        for it in trace.scan(Collection):
            when = [inert(trace.info.source), it.pid, it.tid, round(it.start_us, 3), it.pause_us]
            what = [inert(it.name), int(it.major), inert(it.reason or ""), inert(str(it.site or ""))]
            figures = (figure(it, key) for key in keys)
            writer.writerow([*when, *what, *("" if x is None else f"{x:.15g}" for x in figures)])
