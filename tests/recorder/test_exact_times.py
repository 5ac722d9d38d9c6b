"""With a fake clock, every figure is known in advance."""

import pytest
from dumps import FAKE_CLOCK, assert_events_add_up, dumps, function, named, run_alone, table, top_level


def record(cli, source):
    run = run_alone(cli, source, FAKE_CLOCK)
    assert_events_add_up(run)
    return run


def test_timers_hold_self_time_and_each_event_starts_afresh(cli):
    run = record(
        cli,
        """
        with vmtrace.record("out.json"):
            tick(1000)
            with vmtrace.span("first"):
                tick(5)
                with vmtrace.timer("db"):
                    tick(7)
                    with vmtrace.span("inner"), vmtrace.timer("parse"):
                        tick(11)
                    with vmtrace.timer("db"):
                        tick(13)
            tick(100)
            with vmtrace.span("second"):
                tick(17)
        """,
    )
    assert table(named(run, "first")) == {"Python_Execution": [1, 5], "db": [2, 20], "parse": [1, 11]}
    assert named(run, "first")["args"]["breakdown"] == {"python": 5, "timer:db": 20, "timer:parse": 11}
    assert table(named(run, "second")) == {"Python_Execution": [1, 17]}
    outside = {dump["name"]: dump["args"]["wall_us"] for dump in dumps(run) if dump["ph"] == "i"}
    assert outside == {"startup": 1000, "outside": 100}
    assert [event["dur"] for event in run.events(name="inner")] == [11]


def test_an_outer_event_books_an_inner_one_as_nested(cli):
    run = record(
        cli,
        """
        with vmtrace.record("out.json"), vmtrace.span("server"):
            for _ in range(2):
                tick(3)
                with vmtrace.span("request", top_level=True):
                    tick(40)
        """,
    )
    assert table(named(run, "server")) == {"Python_Execution": [1, 6], "Nested": [2, 80]}


def test_self_and_total_time_through_recursion_generators_and_exceptions(cli):
    run = record(
        cli,
        """
        def fall(depth):
            tick(2)
            if not depth:
                raise KeyError
            fall(depth - 1)

        def numbers():
            for number in range(3):
                tick(5)
                yield number

        def main():
            for _ in numbers():
                tick(100)
            try:
                fall(3)
            except KeyError:
                tick(1)

        with vmtrace.record("out.json"):
            main()
        """,
    )
    figures = {
        name: [function(run, name)[key] for key in ("count", "calls", "self_us", "total_us")]
        for name in ("fall", "numbers", "main")
    }
    assert figures == {"fall": [4, 4, 8, 8], "numbers": [4, 1, 15, 15], "main": [1, 1, 301, 324]}
    assert [event["name"] for event in top_level(run)] == ["program.py"]


def test_a_pause_is_not_billed_to_the_function_that_met_it(cli):
    run = record(
        cli,
        """
        class Slow:
            def __del__(self):
                tick(900)

        def innocent():
            tick(4)
            gc.collect()
            tick(6)

        garbage = Slow()
        garbage.cycle = garbage
        del garbage
        with vmtrace.record("out.json"), vmtrace.span("job"):
            innocent()
        """,
    )
    assert [function(run, "innocent")[key] for key in ("self_us", "total_us")] == [10, 10]
    assert table(named(run, "job")) == {"Python_Execution": [1, 10], "GC_Major": [1, 900]}
    assert named(run, "job")["args"]["culprits"]["gc"]["site"][0] == "innocent"


def test_concurrent_tasks_keep_their_own_time_and_a_timer_spans_an_await(cli):
    run = record(
        cli,
        """
        import asyncio

        async def child():
            tick(3)

        async def waiter(gate):
            with vmtrace.span("waiter"):
                tick(1)
                with vmtrace.timer("db"):
                    await gate
                await asyncio.create_task(child())

        async def worker(gate):
            with vmtrace.span("worker"):
                tick(500)
                gate.set_result(None)
                tick(70)

        async def main():
            gate = asyncio.get_running_loop().create_future()
            await asyncio.gather(waiter(gate), worker(gate))

        with vmtrace.record("out.json"):
            asyncio.run(main())
        """,
    )
    waiter = named(run, "waiter")
    assert {name: row[1] for name, row in table(waiter).items()} == {"Python_Execution": 4, "db": 570}
    assert waiter["args"]["breakdown"] == {"python": 4, "timer:db": 500, "stalled": 70}
    assert waiter["ph"] == "b"
    assert table(named(run, "worker")) == {"Python_Execution": [1, 570]}


def test_greenlets_keep_their_own_stacks(cli):
    pytest.importorskip("greenlet")
    run = record(
        cli,
        """
        import greenlet

        def other():
            tick(30)
            home.switch()
            tick(50)

        def main():
            child = greenlet.greenlet(other)
            child.switch()
            tick(7)
            child.switch()

        home = greenlet.getcurrent()
        with vmtrace.record("out.json"):
            main()
        """,
    )
    assert [function(run, name)["self_us"] for name in ("main", "other")] == [7, 80]
    assert [function(run, name)["calls"] for name in ("main", "other")] == [1, 1]


def test_a_nested_recording_saves_its_stretch_and_leaves_the_outer_whole(cli):
    run = record(
        cli,
        """
        def work(us):
            tick(us)

        with vmtrace.record("outer.json"), vmtrace.span("all"):
            work(10)
            with vmtrace.record("out.json"):
                with vmtrace.span("part"):
                    work(20)
            work(30)
        """,
    )
    assert [event["name"] for event in top_level(run)] == ["part"]
    assert [function(run, "work")[key] for key in ("calls", "self_us")] == [1, 20]
    run.path = cli.folder / "outer.json"
    assert table(named(run, "all")) == {"Python_Execution": [1, 40], "Nested": [1, 20]}
    assert [function(run, "work")[key] for key in ("calls", "self_us")] == [3, 60]
    assert_events_add_up(run)


def test_only_the_largest_functions_are_listed_in_an_event(cli):
    run = record(
        cli,
        """
        functions = [eval(compile(f"lambda: tick({n})", f"f{n}.py", "eval")) for n in range(1, 41)]
        with vmtrace.record("out.json"), vmtrace.span("job"):
            for each in functions[::2] + functions[1::2]:
                each()
        """,
    )
    rows = named(run, "job")["args"]["function-stats"]
    assert [time for _, time in rows.values()] == [*range(40, 28, -1), sum(range(29))]
    assert rows["(other)"][0] == 28
    assert (
        len([event for event in run.events(name="function_stats") if "lambda" in event["args"]["name"]]) == 40
    )


def test_a_script_has_no_start_up_and_the_importer_is_not_its_python_culprit(cli):
    cli.write("", "plain.py")
    run = record(
        cli,
        """
        import sys, threading
        class SlowFinder:
            def find_spec(*arguments):
                tick(9000)
            find_spec.__code__ = find_spec.__code__.replace(co_filename=vmtrace.__file__)
        def work():
            tick(500)
        sys.meta_path.insert(0, SlowFinder())
        thread = threading.Thread()
        with vmtrace.record("out.json"):
            import plain
            work()
            thread.start()
            thread.join()
        """,
    )
    assert named(run, "program.py")["args"]["culprits"]["python"]["site"][0] == "work"
    assert {dump["args"]["kind"] for dump in dumps(run)} == {"script", "outside"}
