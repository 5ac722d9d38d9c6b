"""Tools that hook the interpreter too give the same results under vmtrace, which still counts every call."""

import json
import sys

import pytest

both_ways = pytest.mark.parametrize(
    "options",
    [[], ["--enable", "timers,native,ic_stats,gc_phases", "--min-duration", "1ms"]],
    ids=["defaults", "everything"],
)

BRANCHES = """
def tick(number):
    if number < 0:
        return "never"
    return number + 1

def numbers():
    yield from map(tick, range(100))

print(sum(numbers()))
"""


@both_ways
@pytest.mark.parametrize("core", ["ctrace", "pytrace", "sysmon"])
def test_coverage_sees_the_same_lines(cli, core, options):
    coverage = pytest.importorskip("coverage")
    if core == "sysmon" and sys.version_info < (3, 12):
        pytest.skip("needs sys.monitoring")
    program = cli.write(BRANCHES)
    run = cli.run(*options, "-m", "coverage", "run", program, env={"COVERAGE_CORE": core})
    assert (run.stdout, run.stderr) == ("5050\n", "")
    data = coverage.CoverageData(cli.folder / ".coverage")
    data.read()
    assert sorted(data.lines(str(program.resolve()))) == [2, 3, 5, 7, 8, 10]
    assert run.calls("tick") == 100


@both_ways
def test_a_pdb_session_reads_the_same(cli, options):
    program = cli.write(BRANCHES)
    commands = "break tick\ncontinue\nwhere\np number\nnext\nstep\nstep\nclear 1\ncontinue\nquit\n"
    plain = cli.execute(sys.executable, "-m", "pdb", program, input=commands)
    assert "--Return--" in plain.stdout
    assert "5050" in plain.stdout
    run = cli.run(*options, "-m", "pdb", program, input=commands)
    assert run.stdout == plain.stdout
    assert run.calls("tick") == 100


@both_ways
def test_gevent_with_everything_patched(cli, options):
    pytest.importorskip("gevent")
    run = cli.record(
        """
        from gevent import monkey
        monkey.patch_all()
        import gevent, socket, threading, time, vmtrace

        def tick(number):
            return number + 1

        def handle(number):
            with vmtrace.span("request", top_level=True), vmtrace.timer(f"db{number}"):
                near, far = socket.socketpair()
                thread = threading.Thread(target=far.sendall, args=[b"%d" % tick(number)])
                thread.start()
                time.sleep(0.01)
                thread.join()
                return gevent.get_hub().threadpool.apply(tick, [int(near.recv(9))])

        print([job.get() for job in [gevent.spawn(handle, number) for number in range(5)]])
        """,
        *options,
    )
    assert (run.stdout, run.stderr) == ("[2, 3, 4, 5, 6]\n", "")
    assert (run.calls("handle"), run.calls("tick")) == (5, 10)
    events = json.loads(cli("slow", "--json", run.path).stdout)["events"]
    assert [event["name"] for event in events] == ["request"] * 5
    tables = [event.get("args", {}).get("runtime-call-stats", {}) for event in run.events(name="request")]
    timers = sorted([name for name in table if name.startswith("db")] for table in tables if table)
    assert timers == [[f"db{number}"] for number in range(5)]
