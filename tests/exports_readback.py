"""Read exported stacks back, into self times in nanoseconds."""

import json
from collections import Counter
from pathlib import Path

import pytest

SCHEMA = Path(__file__).parent / "exports" / "speedscope" / "file-format-schema.json"


def folded_self_times(text):
    times = Counter()
    for line in text.splitlines():
        stack, _, weight = line.rpartition(" ")
        times[stack.split(";")[-1]] += int(weight)
    return times


def speedscope_self_times(path):
    """Also holds the file to speedscope's schema, and to its rules on order and balance."""
    document = json.loads(Path(path).read_bytes())
    pytest.importorskip("jsonschema").validate(document, json.loads(SCHEMA.read_text()))
    frames = document["shared"]["frames"]
    names = [("{name} ({file}:{line})" if "file" in frame else "{name}").format(**frame) for frame in frames]
    times = Counter()
    for profile in document["profiles"]:
        stack, now = [], profile["startValue"]
        for event in profile["events"]:
            assert event["at"] >= now
            if stack:
                times[names[stack[-1]]] += event["at"] - now
            now = event["at"]
            if event["type"] == "O":
                stack.append(event["frame"])
            else:
                assert stack.pop() == event["frame"]
        assert (stack, now) == ([], profile["endValue"])
    return times
