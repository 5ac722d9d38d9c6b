"""`pytest --vmtrace`, run for real."""

import json
import sys

import pytest

SUITE = """
    import time
    import pytest

    @pytest.fixture
    def broken():
        raise RuntimeError

    def test_sleeps():
        time.sleep(0.3)

    @pytest.mark.parametrize("number", [1, 2])
    def test_number(number):
        assert number == 1

    def test_setup(broken):
        pass

    def test_skips():
        pytest.skip()

    @pytest.mark.xfail
    def test_known():
        assert False
"""
STATUSES = {
    "test_suite.py::test_sleeps": "passed",
    "test_suite.py::test_number[1]": "passed",
    "test_suite.py::test_number[2]": "failed",
    "test_suite.py::test_setup": "error",
    "test_suite.py::test_skips": "skipped",
    "test_suite.py::test_known": "xfailed",
}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-W", "error", "--tb=no", "-p", "no:hypothesispytest"]


def assert_one_event_per_test(cli, path, *, and_nothing_else=True):
    events = json.loads(cli("slow", "--json", path).stdout)["events"]
    tests = {event["name"]: event for event in events if event["kind"] == "test"}
    assert {name: event["status"] for name, event in tests.items()} == STATUSES
    assert len(events) == len(STATUSES) or not and_nothing_else
    sleeper = tests["test_suite.py::test_sleeps"]
    assert (sleeper["cause"], sleeper["handler"][0]) == ("blocking", "test_sleeps")
    return {event["pid"] for event in tests.values()}


@pytest.mark.parametrize(("options", "processes"), [([], 1), (["-n", "2"], 2)], ids=["alone", "xdist"])
def test_each_test_is_an_event(cli, options, processes):
    done = cli.execute(*PYTEST, *options, "--vmtrace", cli.write(SUITE, "test_suite.py"))
    assert done.returncode == 1, done.stdout + done.stderr
    assert "vmtrace slow vmtrace.json.gz" in done.stdout
    assert len(assert_one_event_per_test(cli, "vmtrace.json.gz")) == processes


def test_it_joins_a_running_recording(cli):
    run = cli.run("--", *PYTEST, "--vmtrace", cli.write(SUITE, "test_suite.py"), status=1)
    assert_one_event_per_test(cli, run.path, and_nothing_else=False)
    assert not (cli.folder / "vmtrace.json.gz").exists()


def test_without_the_flag_nothing_is_recorded(cli):
    source = "import sys\ndef test_it():\n    assert 'vmtrace.recorder.session' not in sys.modules"
    done = cli.execute(*PYTEST, cli.write(source, "test_suite.py"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (cli.folder / "vmtrace.json.gz").exists()


@pytest.mark.parametrize("output", ["missing/trace.json", "test_suite.py", "."])
def test_a_bad_output_is_refused_before_any_test_runs(cli, output):
    suite = cli.write(SUITE, "test_suite.py")
    before = suite.read_text()
    done = cli.execute(*PYTEST, "--vmtrace-output", output)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "--vmtrace: " in done.stderr
    assert suite.read_text() == before
