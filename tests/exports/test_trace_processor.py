"""The judge of other tests must itself be able to fail."""

import json

import pytest
from trace_processor import assert_loads_cleanly


def write(path, *spans):
    events = [{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": ts, "dur": dur} for ts, dur in spans]
    path.write_text(json.dumps({"traceEvents": events}))
    return path


def test_nested_slices_pass(tmp_path):
    trace = write(tmp_path / "trace.json", (0, 10), (2, 3.5))
    rows = assert_loads_cleanly(trace, "select name, dur, depth from slice order by ts")
    assert rows == [[("a", 10_000, 0), ("a", 3_500, 1)]]


def test_slices_that_overlap_fail(tmp_path):
    with pytest.raises(AssertionError, match="overlap"):
        assert_loads_cleanly(write(tmp_path / "trace.json", (0, 10), (5, 10)))
