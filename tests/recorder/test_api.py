import json
import os

import pytest
from dumps import assert_events_add_up, counts, lost, named, run_alone, table, top_level

import vmtrace
from vmtrace.errors import VmtraceError


def test_nothing_happens_when_nothing_records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with vmtrace.span("a", b=object()), vmtrace.timer("c"):
        vmtrace.instant("d", e=1)
        vmtrace.counter("f", 2)
    assert vmtrace.span("g")(lambda value: value + 1)(1) == 2
    assert vmtrace.stop() is None
    assert not os.listdir()


def test_any_argument_is_safe(cli):
    run = cli.record(
        r"""
        import enum, vmtrace, weakref
        class Hostile:
            def __repr__(self): raise SystemExit(9)
            __str__ = __int__ = __float__ = __repr__
        class Text(str):
            __str__ = Hostile.__repr__
        hostile = Hostile()
        alive = weakref.ref(hostile)
        region = vmtrace.span(
            Text("job\ud800"), name="n", nan=float("nan"), low=float("-inf"), half="\udcff\0\"",
            huge="x" * 10**7, big=10**30, vast=10**9999, other=hostile, sub=Text("secret"),
            none=None, yes=True, real=0.1, least=-2**63,
        )
        del hostile
        with region:
            assert alive() is None
            vmtrace.instant(Hostile(), value=[1])
            vmtrace.counter("queue", float("nan"))
            vmtrace.counter("queue", 2.5)
        """
    )
    arguments = named(run, "job\\ud800")["args"]["args"]
    assert arguments.pop("huge") == "x" * 4096 + "..."
    assert arguments == {
        **{"name": "n", "nan": "nan", "low": "-inf", "half": '\\udcff\0"', "big": str(10**30), "vast": "int"},
        **{"other": "Hostile", "sub": "Text", "none": None, "yes": True, "real": 0.1, "least": -(2**63)},
    }
    assert [event["args"] for event in run.events(name="Hostile")] == [{"value": "list"}]
    assert [event["args"] for event in run.events(name="queue")] == [{"value": 2.5}]
    assert lost(run) == {"counter_values_not_numbers": 1}


def test_decorators_cover_the_whole_of_every_kind_of_function(cli):
    run = cli.record(
        """
        import asyncio, inspect, vmtrace
        db = vmtrace.timer("db")

        @vmtrace.span("plain")
        def plain(depth):
            "Doc."
            with db:
                return depth and plain(depth - 1) + 1

        @vmtrace.span("generator")
        def generator():
            with db:
                yield 1

        @vmtrace.span("stream")
        async def stream():
            with db:
                print((yield 1))

        @vmtrace.span("coroutine")
        async def coroutine():
            with db:
                await asyncio.sleep(0.02)

        async def main():
            await asyncio.gather(coroutine(), coroutine())
            print([item async for item in stream()])

        print(plain(2), plain.__doc__, list(generator()), inspect.iscoroutinefunction(coroutine))
        asyncio.run(main())
        """
    )
    assert run.stdout == "2 Doc. [1] True\nNone\n[1]\n"
    found = sorted((event["name"], table(event)["db"][0]) for event in top_level(run))
    assert found == [("coroutine", 1), ("coroutine", 1), ("generator", 1), ("plain", 3), ("stream", 1)]
    assert all(table(event)["db"][1] > 19_000 for event in top_level(run) if event["name"] == "coroutine")
    assert_events_add_up(run)


def test_categories(cli):
    source = """
        import vmtrace
        for category in ("mine", "noisy", "disabled-by-default-a", "disabled-by-default-b", "gc"):
            with vmtrace.span("span", category=category):
                vmtrace.instant("mark", category=category)
    """
    run = cli.record(source, "--enable", "disabled-by-default-a", "--disable", "noisy,compile")
    for name in ("span", "mark"):
        assert [event["cat"] for event in run.events(name=name)] == [
            "mine",
            "disabled-by-default-a",
            "user:gc",
        ]
    assert not run.events(cat="compile")


def test_a_timer_cannot_pose_as_a_built_in_counter(cli):
    run = cli.record("import vmtrace\nwith vmtrace.timer('Await'), vmtrace.timer('Import:x'): pass")
    assert (counts(run)["User:Await"], counts(run)["User:Import:x"], counts(run)["Await"]) == (1, 1, 0)


def test_spans_that_end_out_of_order_or_on_another_thread(cli):
    run = cli.record(
        """
        import threading, vmtrace
        def holds(name):
            with vmtrace.span(name, top_level=True), vmtrace.timer(name):
                yield
        first, second, third = holds("first"), holds("second"), holds("third")
        next(first), next(second), list(first), list(second), next(third)
        thread = threading.Thread(target=list, args=(third,))
        thread.start()
        thread.join()
        with vmtrace.span("after"):
            pass
        """
    )
    assert sorted(event["name"] for event in top_level(run)) == ["after", "first", "second", "third"]
    assert not any(event["args"].get("unfinished") for event in top_level(run))
    assert list(table(named(run, "after"))) == ["Python_Execution"]
    assert_events_add_up(run)


def test_start_without_stop_saves_at_exit_and_privately(cli):
    run = run_alone(
        cli, "import vmtrace, os\nvmtrace.start('out.json')\nos.chdir('/')\nvmtrace.span('open').__enter__()"
    )
    assert named(run, "open")["args"]["unfinished"]
    assert run.path.stat().st_mode & 0o777 == 0o600


def test_recording_can_start_inside_a_running_loop(cli):
    run = run_alone(
        cli,
        """
        import asyncio, vmtrace
        async def main():
            with vmtrace.record("out.json"), vmtrace.span("job"):
                await asyncio.sleep(0.2)
        asyncio.run(main())
        """,
    )
    assert table(named(run, "job"))["Await"][1] > 100_000


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("absent/out.json", {}, "Cannot write"),
        ("out.json", {"keep_slower_than": "soon"}, "not a duration"),
        ("out.json", {"max_size": "1KB"}, "too small"),
        ("out.json", {"enable": ["gc"], "disable": ["gc"]}, "both"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(tmp_path, path, options, message):
    with pytest.raises(VmtraceError, match=message):
        vmtrace.start(tmp_path / path, **options)
    assert vmtrace.stop() is None


def test_a_folder_can_be_read_while_the_program_runs(cli):
    run = run_alone(
        cli,
        """
        import subprocess, sys, vmtrace
        vmtrace.start("spools/")
        with vmtrace.span("done"):
            pass
        subprocess.run([sys.executable, "-m", "vmtrace", "slow", "--json", "spools"], check=True)
        """,
    )
    assert [event["name"] for event in json.loads(run.stdout)["events"]] == ["done"]


def test_a_span_is_an_ordinary_context_manager(cli):
    run = cli.record(
        """
        import contextlib, vmtrace
        held = vmtrace.span("held")
        with vmtrace.span("plain") as entered:
            assert entered is not held
        with contextlib.ExitStack() as stack, contextlib.suppress(KeyError):
            assert isinstance(held, contextlib.AbstractContextManager)
            stack.enter_context(held)
            with vmtrace.span("failed"):
                raise KeyError
            raise SystemExit("the span swallowed the exception")
        vmtrace.span("abandoned").__enter__()
        with vmtrace.span("within"):
            pass
        """
    )
    assert sorted(event["name"] for event in top_level(run)) == ["abandoned", "held", "plain"]
    assert len(run.events(name="failed")) == len(run.events(name="within")) == 1
    for misuse in (lambda: vmtrace.span("a")(1, 2), lambda: type(vmtrace.span("a")).__enter__(3)):
        with pytest.raises(TypeError):
            misuse()


def test_a_finalizer_may_open_spans_while_the_program_sets_a_context_variable(cli):
    run = cli.record(
        """
        import contextvars, gc, vmtrace
        variable = contextvars.ContextVar("variable")
        class Cycle:
            def __del__(self):
                with vmtrace.span("finalizer"), vmtrace.timer("timer"):
                    pass
        kept = []
        for number in range(300):
            gc.disable()
            gc.collect(0)
            cycle = Cycle()
            cycle.itself = cycle
            del cycle
            kept += [set() for _ in range(10)]
            gc.set_threshold(gc.get_count()[0] + number % 6)
            gc.enable()
            kept.append(variable.set(number))
            assert variable.get() == number
        gc.collect()
        """,
        env={"PYTHONMALLOC": "debug"},
    )
    assert counts(run)["timer"] == 300
