"""What goes when only slow events are wanted or the spool is full, and that the totals stay."""

import json
import os
import sys

from dumps import FAKE_CLOCK, assert_events_add_up, counts, dumps, lost, run_alone, table, top_level

JOBS = """
def job(number):
    with vmtrace.span("job", number=number), vmtrace.timer("db"):
        with vmtrace.span("part", number=number):
            tick(5000 if number % 10_000 == 5 else 2)

import glob, os
with vmtrace.record("spools/", {options}):
    for number in range(50_000):
        job(number)
print(sum(map(os.path.getsize, glob.glob("spools/*"))))
from vmtrace.recorder.saving import save_trace, spool_files
save_trace(spool_files("spools"), "out.json")
"""


def record(cli, options):
    run = run_alone(cli, JOBS.format(options=options), FAKE_CLOCK)
    assert counts(run)["db"] == run.calls("job") == 50_000
    assert round(sum(table(dump).get("db", [0, 0])[1] for dump in dumps(run))) == 5 * 5000 + 49_995 * 2
    assert_events_add_up(run)
    return run, [event["args"]["args"]["number"] for event in top_level(run)]


def test_only_slow_events_and_their_neighbours_stay(cli):
    run, numbers = record(cli, "keep_slower_than='1ms'")
    assert sorted(numbers) == [5, 10_005, 20_005, 30_005, 40_005]
    assert {event["args"]["number"] for event in run.events(name="part")} == set(numbers)
    assert lost(run)["fast_events"] == 49_995
    assert int(run.stdout) < 6 << 20


def test_at_the_cap_the_oldest_events_go(cli):
    run, numbers = record(cli, "max_size='1MB'")
    assert numbers == list(range(50_000 - len(numbers), 50_000))
    assert lost(run)["oldest_events"] + len(numbers) == 50_000
    assert len(numbers) > 1000
    assert int(run.stdout) <= 1 << 20


def test_slices_past_the_cap_are_counted(cli):
    run, _ = record(cli, "max_size='1MB', enable=['timers']")
    kept = [event for event in run.events(cat="timers") if event["name"].startswith(("job", "db"))]
    assert 0 <= len(kept) + lost(run)["slices_over_size_cap"] - 100_000 <= 2


def test_filtered_slices_still_count(cli):
    run, _ = record(cli, "enable=['timers'], min_duration='1ms', exclude=['db', '<module>']")
    assert [event["name"].split()[0] for event in run.events(cat="timers")] == ["job"] * 5
    assert lost(run)["slices_filtered"] >= 99_995


def test_an_event_that_overlaps_a_slow_one_is_kept(cli):
    source = """
        with vmtrace.record("out.json", keep_slower_than="1ms"):
            import threading
            def fast(name):
                with vmtrace.span(name):
                    tick(1)
            fast("before")
            tick(1)
            with vmtrace.span("slow"):
                thread = threading.Thread(target=fast, args=("beside",))
                tick(2000)
                thread.start()
                thread.join()
    """
    assert sorted(event["name"] for event in top_level(run_alone(cli, source, FAKE_CLOCK))) == [
        "beside",
        "slow",
    ]


def test_the_spools_of_ended_processes_share_a_cap(cli):
    environment = {"VMTRACE_DIR": cli.folder / "spools", "VMTRACE_MAX_SIZE": "1MB"}
    program = "import vmtrace\nfor _ in range(1000):\n    with vmtrace.span('job'): pass"
    for _ in range(4):
        cli.execute(sys.executable, "-c", program, env=environment)
    sizes = [path.stat().st_size for path in (cli.folder / "spools").glob("*.spool")]
    assert len(sizes) == 4 and sum(sizes) > 1 << 20
    os.utime(cli.folder / "spools/removed-spools", (0, 0))
    cli.execute(sys.executable, "-c", "pass", env=environment)
    left = len(list((cli.folder / "spools").glob("*.spool")))
    assert (left - 1) * sizes[0] <= 1 << 20
    assert json.loads(cli("report", "--json", "spools").stdout)["lost"] == {"oldest_processes": 5 - left}
