"""The totals of a V8 file, in the terms of the samples' expected.json."""

import json
from collections import Counter

from trace_builder import SAMPLES

from vmtrace.model.records import Collection, Dump, IcRecord, Optimization
from vmtrace.readers import open_trace

EXPECTED = json.loads((SAMPLES / "expected.json").read_text()) if SAMPLES.is_dir() else {}


def totals(path):
    trace = open_trace(path)
    counts, times = Counter(), Counter()
    dumps = list(trace.scan(Dump))
    for dump in dumps:
        for name, (count, us) in dump.counters.items():
            counts[name] += count
            times[name] += us
    caches = list(trace.scan(IcRecord))
    pauses = list(trace.scan(Collection))
    deopts = [record for record in trace.scan(Optimization) if record.kind == "deoptimize"]
    return {
        "rcs_counters": len(counts),
        "rcs_count": counts.total(),
        "rcs_time_us": times.total(),
        "rows_time_ms": times.total() / 1000,
        "rcs_worker_time_us": sum(dump.wall_us for dump in dumps if dump.kind == "background"),
        "tables": sum(dump.kind == "script" for dump in dumps),
        "ic_records": len(caches),
        "ic_by_type": Counter(record.type for record in caches),
        "ic_by_new_state": Counter(record.new_state for record in caches),
        "gc_events": len(pauses),
        "minor_gcs": sum(not pause.major for pause in pauses),
        "major_gcs": sum(pause.major for pause in pauses),
        "minor_gc_us": sum(pause.pause_us for pause in pauses if not pause.major),
        "major_gc_us": sum(pause.pause_us for pause in pauses if pause.major),
        "nvp_events": sum("mutator" in pause.values for pause in pauses),
        "nvp_pause_ms": sum(pause.values["pause"] for pause in pauses if "mutator" in pause.values),
        "deopts": len(deopts),
        "deoptimize_events": len(deopts),
        "deopts_by_kind": Counter(record.name for record in deopts if record.reason),
        "lost": trace.info.lost,
    }
