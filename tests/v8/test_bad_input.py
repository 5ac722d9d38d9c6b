"""Whatever the input, there is a result that says what it lacks, or a clear refusal."""

import gzip
import random

import pytest
from trace_builder import vmtrace
from v8_fuzzing import SEEDS, exercise, mutated
from v8_inputs import TRACE, read

from vmtrace.model.records import Slice


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"round 1 total=5\n", "compiled out"),
        (random.Random(0).randbytes(100_000), "not something that vmtrace reads"),
        (b"\n" + random.Random(1).randbytes(100_000), "not something that vmtrace reads"),
        (b'{"name": "app", "version": "1.0.0"}', "not something that vmtrace reads"),
        (b'{"traceEvents":[{"ph":"X","na', "cut short"),
        (b'{"traceEvents":[1, "two", null]}', "garbled events"),
        (b"[" + b'{"ph":"X","ts":@},' * 1_000_000, "damaged JSON"),
        (b"[" * 200_000, "deep"),
        (
            b'{"traceEvents":[{"ph":"X","ts":1,"dur":1,"args":' + b'{"a":' * 500 + b"1" + b"}" * 501 + b"]}",
            "deep",
        ),
        (None, "unpacks to over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, content, message):
    bomb = (
        gzip.compress(b'{"traceEvents":[') + gzip.compress(b" " * (16 << 20)) * 640
        if content is None
        else b""
    )
    (tmp_path / "input").write_bytes(content or bomb)
    assert message in vmtrace("report", tmp_path / "input", status=2).stderr


def test_a_partial_result_says_so(tmp_path):
    result = vmtrace("report", "-", input=TRACE[: TRACE.index("V8.ICStats")])
    assert "JS_Execution" in result.stdout
    assert "file cut short" in result.stdout


def test_values_that_cannot_be_written_again_are_made_harmless(tmp_path):
    trace = read(tmp_path, r'[{"ph":"X","name":"a\ud800","ts":1,"dur":1,"args":{"n":NaN}}]')
    assert [(piece.name, piece.args) for piece in trace.scan(Slice)] == [("a?", {"n": None})]


@pytest.mark.parametrize("format_", SEEDS)
def test_mutations(tmp_path, format_):
    generator = random.Random(format_)
    results = [exercise(tmp_path, mutated(SEEDS[format_], generator)) for _ in range(150)]
    assert sum(results) > 30


@pytest.mark.parametrize("field", ['"ts": 1050', '"dur": 5'])
@pytest.mark.parametrize("value", ["1e18", "1e999", '"nan"'])
def test_a_time_too_large_for_nanoseconds_is_garbled(tmp_path, field, value):
    """Found by fuzzing: it overflowed the columns of an export."""
    trace = read(tmp_path, TRACE.replace(field, f"{field.split()[0]} {value}"))
    assert trace.info.lost == {"garbled events": 1}
    assert max(piece.start_us + piece.wall_us for piece in trace.scan(Slice)) == 310
