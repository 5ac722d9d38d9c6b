"""The records and the optimization events, read from the file without vmtrace's reader where possible."""

import _opcode
import signal
import sys
import sysconfig

import pytest

from vmtrace.model.records import IcRecord, Optimization
from vmtrace.readers import open_trace

HAS_JIT = hasattr(_opcode, "get_executor") and "-jit" in (sysconfig.get_config_var("CONFIG_ARGS") or "")


def batches_of(run):
    return [event["args"]["ic-stats"]["data"] for event in run.events(name="V8.ICStats")]


@pytest.mark.parametrize("ending", ["", "del namespace, function; import gc; gc.collect()"])
def test_many_transitions_arrive_in_batches_with_none_missing(cli, ending):
    run = cli.record(
        f"""
        import sys
        class Item:
            def __init__(self):
                self.value = 1

        namespace, item = {{}}, Item()
        source = "".join(f"def get{{n}}(item): return item.value, item.value\\n" for n in range(5000))
        exec(compile(source, "getters", "exec"), namespace)
        import vmtrace.recorder.inline_caches as caches; caches.flush()
        sys.setswitchinterval(100)  # Hold the poller off, so that one poll finds them all.
        for number in range(5000):
            function = namespace[f"get{{number}}"]
            for _ in range(12):
                function(item)
        {ending}
        """,
        "--enable",
        "ic_stats",
    )
    batches = batches_of(run)
    getters = [record for batch in batches for record in batch if record["scriptName"] == "getters"]
    assert sorted(record["lineNum"] for record in getters) == sorted([*range(1, 5001)] * 2)
    assert {(record["state"], record["key"]) for record in getters} == {("(0->1)", "value")}
    assert max(map(len, batches)) == 4096
    assert run.trace.info.lost == {}


def test_a_record_has_v8s_fields(cli):
    run = cli.record(
        """\
        class Point:
            def __init__(self):
                self.x = 1
                self.y = 2

        def use(point, numbers):
            numbers[0] = numbers[1] + point.x
            if numbers[0] < 5:
                return len(numbers)

        for _ in range(50):
            use(Point(), [1, 2])
        """,
        "--enable",
        "ic_stats",
    )
    records = [
        record for batch in batches_of(run) for record in batch if record["functionName"] != "<module>"
    ]
    records = [record for record in records if record["scriptName"].endswith("program.py")]
    assert {record["type"] for record in records} == {
        *("LoadIC", "StoreIC", "LoadGlobalIC", "KeyedLoadIC", "KeyedStoreIC"),
        *("CallIC", "BinaryOpIC", "CompareIC"),
    }
    (store,) = [record for record in records if record.get("key") == "y"]
    name, tag = store.pop("map").split("#")
    assert (name, int(tag) > 0, store.pop("offset") > 0) == ("Point", True, True)
    assert store == {
        "type": "StoreIC",
        "functionName": "Point.__init__",
        "scriptName": str(cli.folder / "program.py"),
        "lineNum": 4,
        "columnNum": 9,
        "endColumnNum": 15,
        "constructor": 1,
        "state": "(0->1)",
        "specialization": "STORE_ATTR_INSTANCE_VALUE",
        "key": "y",
        "dict": 0,
        "own": 2,
        "instanceType": "instance",
    }


@pytest.mark.parametrize("jit", [0, pytest.param(1, marks=pytest.mark.skipif(not HAS_JIT, reason="no JIT"))])
def test_a_hot_function_is_optimized_and_then_deoptimized_when_its_class_changes(cli, jit):
    run = cli.record(
        """\
        import time
        class Cart:
            def price(self):
                return 1

        def total(cart):
            result = 0
            for _ in range(20_000):
                result += cart.price()

        def keep_busy():
            end = time.thread_time() + 0.15
            while time.thread_time() < end:
                total(Cart())

        keep_busy()
        Cart.price = lambda self: 2
        keep_busy()
        """,
        *("--enable", "ic_stats", "--disable", "functions"),
        env={"PYTHON_JIT": jit},
    )
    events = sorted(run.trace.scan(Optimization), key=lambda event: event.time_us)
    (write,) = [event for event in events if event.reason == "Cart.price written"]
    assert (write.name, write.site.line, write.count) == ("InvalidateClass", 17, 1)
    of_total = [event for event in events if event.site.function == "total"]
    before = {event.name for event in of_total if event.time_us < write.time_us}
    after = {event.name for event in of_total if event.time_us > write.time_us}
    assert before == ({"Specialize", "CreateExecutor"} if jit else {"Specialize"})
    assert after & {"Despecialize", "InvalidateExecutor"}
    if not jit:
        prices = [r for r in run.trace.scan(IcRecord) if r.function_name == "total" and r.key == "price"]
        assert [(record.old_state, record.new_state) for record in prices] == [("0", "1"), ("1", "^")]
        assert prices[1].reason == "class changed"


def test_every_route_to_a_class_attribute_is_counted(cli):
    run = cli.record(
        """\
        import abc
        class Meta(abc.ABCMeta):
            def __setattr__(cls, name, value):
                super().__setattr__(name, value)
        class Abstract(abc.ABC):
            size = 0
        class Custom(metaclass=Meta):
            size = 0
        for _ in range(300):
            Abstract.size += 1
            setattr(Abstract, "size", Abstract.size)
            type.__setattr__(Abstract, "size", Abstract.size)
            Custom.size += 1
        """,
        "--enable",
        "ic_stats",
    )
    counts = {}
    for event in run.trace.scan(Optimization):
        if event.name == "InvalidateClass" and event.reason.endswith(".size written"):
            counts[event.site.line] = counts.get(event.site.line, 0) + event.count
    assert counts == {4: 300, 10: 300, 11: 300, 12: 300}


def test_a_forked_child_and_a_killed_parent_keep_their_records(cli):
    run = cli.record(
        """\
        import os, signal, time
        class Item:
            in_parent = in_child = lambda self: 1

        def run(function):
            end = time.thread_time() + 0.5
            while time.thread_time() < end:
                function(Item())

        if not os.fork():
            run(lambda item: item.in_child())
            os._exit(0)
        os.wait()
        run(lambda item: item.in_parent())
        os.kill(os.getpid(), signal.SIGKILL)
        """,
        "--enable",
        "ic_stats",
        status=None,
    )
    assert run.status in (-signal.SIGKILL, 128 + signal.SIGKILL)
    pids = {record.key: record.pid for record in run.trace.scan(IcRecord)}
    assert pids["in_child"] != pids["in_parent"]


def test_each_recording_in_a_process_gets_only_its_own_transitions(cli):
    program = cli.write("""
        import vmtrace
        class Item:
            before = first = second = lambda self: 1

        def warm(function):
            for _ in range(50):
                function(Item())
            return function

        kept = [warm(lambda item: item.before())]
        with vmtrace.record("first.json", enable=["ic_stats"]):
            kept.append(warm(lambda item: item.first()))
        with vmtrace.record("second.json", enable=["ic_stats"]):
            kept.append(warm(lambda item: item.second()))
    """)
    done = cli.execute(sys.executable, program)
    assert (done.returncode, done.stderr) == (0, "")
    for name in ("first", "second"):
        keys = {record.key for record in open_trace(str(cli.folder / f"{name}.json")).scan(IcRecord)}
        assert keys & {"before", "first", "second"} == {name}
