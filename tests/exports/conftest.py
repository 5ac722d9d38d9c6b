import pytest
from trace_builder import TraceBuilder


def call(builder, name, start, end, tid=1):
    builder.event("X", "timers", name, ts=start, dur=end - start, tid=tid)


@pytest.fixture
def timeline():
    """Two requests; `main` calls `work` twice, which sleeps, is collected, and starts a task."""
    builder = TraceBuilder(categories=["runtime_stats", "gc", "compile", "functions", "timers", "native"])
    blamed = {"gc": {"us": 70, "what": "generation 2", "site": ["work", "/app/app.py", 7]}}
    builder.dump(
        "GET /a",
        {"Python_Execution": 30, "GC_Major": 70},
        id=1,
        status=500,
        breakdown={"python": 30, "gc": 70},
        culprits=blamed,
        handler=["main", "/app/app.py", 1],
        args={"cart": 3},
        **{"function-stats": {"work (/app/app.py:5)": [2, 20]}},
    )
    builder.dump("GET /b", {"Python_Execution": 40.5, "db": (2, 59.5)}, id=2, breakdown={"python": 100})
    builder.dump("startup", {"Import:json": 5}, kind="startup")
    builder.function("main", 49.5, id=1, total_us=110)
    builder.function(
        "work",
        30.5,
        id=2,
        line=5,
        count=3,
        recursive=1,
        total_us=60.5,
        callers=[[1, 2, 0, 25.5, 60.5], [2, 1, 1, 5, 5]],
    )
    builder.function("time.sleep", 30, id=3, file="", line=0, callers=[[2, 1, 0, 30, 30]])
    builder.function("job", 15, id=4, line=9)
    work = "work (/app/app.py:5)"
    call(builder, work, 12, 17)
    builder.event("X", "gc", "GC_Major", {"generation": 2, "collected": 9, "event": 1}, ts=20, dur=70)
    call(builder, work, 10, 100)
    call(builder, "time.sleep", 100, 130)
    call(builder, "db", 100, 135)
    call(builder, work, 100, 140.5)
    call(builder, "Task", 150, 165)
    call(builder, "job (/app/app.py:9)", 150, 165, tid=1 << 40)
    call(builder, "Idle", 170, 175)
    call(builder, "main (/app/app.py:1)", 0, 200)
    builder.event("s", "timers", "Task", ts=120, id=7)
    builder.event("f", "timers", "Task", ts=150, id=7, tid=1 << 40, bp="e")
    builder.event("M", "__metadata", "thread_name", {"name": "MainThread"})
    builder.event("C", "user", "queue", {"value": 12}, ts=50)
    builder.event("i", "user", "cache miss", {"key": "é", "hits": 3}, ts=60)
    for number, (start, end) in enumerate([(5, 50), (30, 80)]):
        builder.event("b", "span", "fetch", {"n": number}, ts=start, id=number)
        builder.event("e", "span", "fetch", ts=end, id=number)
    return builder


@pytest.fixture
def trace(timeline, tmp_path):
    return timeline.save(tmp_path / "trace.json.gz")
