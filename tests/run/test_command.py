"""`vmtrace run` as a user types it."""

import json
import os
import stat
import subprocess
import sys

import pytest
from running import VMTRACE, Run, read_document, wait_until

import vmtrace

SHOW_ARGUMENTS = "import json, sys\ndef show(): print(json.dumps(sys.argv[1:]))\nshow()\n"
AWKWARD = ["-q", "-o", "x", "--help", "--", "-m", "", "two words", "--enable=a"]
TOUCH = "open('ran', 'w').close()"
WORK = "def work(): pass\nfor _ in range(7): work()\n"


def saved(cli, name="vmtrace.json.gz"):
    return Run(0, "", "", cli.folder / name)


def test_version(cli):
    assert cli("--version").stdout == f"vmtrace {vmtrace.__version__}\n"


@pytest.mark.parametrize(
    "program",
    [
        ["program.py"],
        ["-m", "program"],
        ["-mprogram"],
        ["-c", SHOW_ARGUMENTS],
        ["--", "program.py"],
        ["--", sys.executable, "program.py"],
        [sys.executable, "-O", "program.py"],
    ],
    ids=["script", "module", "joined", "code", "dashes-script", "command", "bare-command"],
)
def test_what_follows_the_program_is_the_programs(cli, program):
    cli.write(SHOW_ARGUMENTS)
    run = cli.run(*program, *AWKWARD)
    assert (json.loads(run.stdout), run.stderr, run.calls("show")) == (AWKWARD, "", 1)


@pytest.mark.parametrize("options", [["-qo", "-c.json"], ["-qo-c.json"], ["--output=-c.json", "-q"]])
def test_the_value_of_an_option_is_not_the_program(cli, options):
    assert cli("run", *options, "-c", WORK).returncode == 0
    assert saved(cli, "-c.json").calls("work") == 7


def test_the_summary_goes_to_stderr_and_names_the_next_command(cli):
    done = cli("run", "-c", "print('mine')")
    assert done.stdout == "mine\n"
    assert "vmtrace report vmtrace.json.gz" in done.stderr
    assert len(done.stderr.splitlines()) <= 30
    assert stat.S_IMODE(saved(cli).path.stat().st_mode) == 0o600


def test_runtime_call_stats(cli):
    run = cli.run("--runtime-call-stats", "-c", "import colorsys")
    assert run.stdout == ""
    assert "Import:colorsys" in run.stderr


def test_open_shows_a_page(cli):
    browser = cli.write("#!/bin/sh\necho $1 > opened\n", "browser")
    browser.chmod(0o755)
    run = cli.run("--open", "-c", WORK, env={"BROWSER": browser})
    assert run.stdout == ""
    opened = cli.folder / "opened"
    wait_until(lambda: opened.exists() and opened.read_text())
    assert opened.read_text().strip() == (cli.folder / "vmtrace.html").as_uri()


def test_options_come_from_the_environment_and_the_command_line_wins(cli):
    settings = {
        "VMTRACE_OUTPUT": "t.json",
        "VMTRACE_QUIET": 1,
        "VMTRACE_ENABLE": "native",
        "VMTRACE_DISABLE": "gc",
    }
    assert cli("run", "--disable", "compile", "-c", "pass", env=settings).stderr == ""
    categories = set(read_document(cli.folder / "t.json")["metadata"]["vmtrace"]["categories"])
    assert categories == {"runtime_stats", "functions", "gc", "native"}


def test_slice_options_reach_the_recorder(cli):
    source = WORK + "def other(): pass\nother()"

    def slices(*options):
        run = cli.record(source, "--enable", "timers", *options)
        assert run.calls("work") == 7
        return {event["name"].split()[0] for event in run.events(cat="timers")} & {"work", "other"}

    assert slices() == {"work", "other"}
    assert slices("--exclude", "work", "--exclude", "nothing") == {"other"}
    assert slices("--include", "work") == {"work"}
    assert slices("--min-duration", "60s") == slices("--max-depth", "1") == set()


def test_stdin_and_other_descriptors_pass_through(cli):
    with open(cli.folder / "extra", "w") as extra:
        source = f"""
            import os, sys
            os.write({extra.fileno()}, sys.stdin.read().encode())
            print(sorted(os.listdir("/dev/fd")))
        """
        options = {"input": "typed", "pass_fds": [extra.fileno()]}
        assert (
            cli.record(source, **options).stdout
            == cli.execute(sys.executable, "program.py", **options).stdout
        )
    assert (cli.folder / "extra").read_text() == "typed" * 2


@pytest.mark.parametrize("closing", ["2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_unusable_standard_streams_change_nothing(cli, closing):
    done = cli.execute("sh", "-c", f'exec "$@" {closing}', "sh", *VMTRACE, "run", "-c", WORK + "exit(9)")
    assert (done.returncode, done.stdout, saved(cli).calls("work")) == (9, "", 7)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Nothing to run"),
        (["--"], "Nothing to run"),
        (["-m"], "Nothing to run"),
        (["-o"], "requires an argument"),
        (["missing.py"], "no such file"),
        (["--", "no-such-command"], "No such file"),
        (["--", "./job"], "Permission denied"),
        (["-o", "missing/trace.json", "job"], "Cannot write missing/trace.json"),
        (["-o", "job/trace.json", "job"], "Cannot write job/trace.json"),
        (["-o", "x" * 300, "job"], "too long"),
        (["-o", ".", "job"], "is a folder"),
        (["-o", "-", "job"], "Standard output"),
        (["-o", "./job", "job"], "which the command uses"),
        (["-o", "link", "job"], "which the command uses"),
        (["-o", "app.py", "job"], "name of a program"),
        (["--keep-slower-than", "soon", "job"], "soon"),
        (["--enable", "timers,ic-stats", "job"], "Did you mean ic_stats?"),
        (["--max-size", "big", "job"], "big"),
        (["--repeat", "2", "job"], "-o FOLDER"),
        (["--repeat", "2", "-o", "job", "job"], "Cannot write job"),
    ],
)
def test_bad_usage_is_refused_before_the_program_starts(cli, arguments, complaint):
    job = cli.write(TOUCH, "job")
    (cli.folder / "link").symlink_to(job)
    done = cli("run", *arguments, env={"TMPDIR": cli.folder})
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
    assert sorted(os.listdir(cli.folder)) == ["job", "link"]
    assert job.read_text() == TOUCH


def test_a_run_without_python_says_so_and_keeps_the_earlier_trace(cli):
    earlier = cli.write("earlier", "vmtrace.json.gz")
    done = cli("run", "--", "sh", "-c", "exit 3")
    assert (done.returncode, earlier.read_text()) == (3, "earlier")
    assert "No Python was recorded" in done.stderr


def test_failed_runs_keep_the_earlier_trace(cli):
    cli("run", "-q", "-c", WORK)
    for program in (["-m", "misspelt"], ["-c", "not python!"]):
        done = cli("run", "-q", *program)
        assert done.returncode == 1
    assert saved(cli, "previous-vmtrace.json.gz").calls("work") == 7
    assert saved(cli).calls("work") == 0
    cli("run", "-q", "-c", WORK + "work()")
    assert "previous-vmtrace.json.gz" in cli("run", "-q", "-c", "exit(1)").stderr
    assert saved(cli, "previous-vmtrace.json.gz").calls("work") == 8


def test_the_spool_is_private_and_removed(cli):
    run = cli.record(
        "import os; spool = os.environ['VMTRACE_DIR']; print(spool, oct(os.stat(spool).st_mode))"
    )
    folder, mode = run.stdout.split()
    assert mode.endswith("700")
    assert not os.path.exists(folder)


def test_the_spool_is_kept_and_named_when_saving_fails(cli):
    (cli.folder / "out").mkdir()
    source = WORK + "import os; os.rmdir('out'); exit(4)"
    done = cli("run", "-o", "out/trace.json", "-c", source, env={"TMPDIR": cli.folder})
    assert done.returncode == 4
    assert "Cannot write out/trace.json" in done.stderr
    assert '"work"' in cli("report", "--json", done.stderr.split()[-1]).stdout


def test_the_trace_can_go_into_a_pipe(cli):
    reader, writer = os.pipe()
    command = [*VMTRACE, "run", "-o", f"/dev/fd/{writer}", "-c", WORK]
    with subprocess.Popen(command, pass_fds=[writer]) as process, open(reader) as pipe:
        os.close(writer)
        assert any(event["name"] == "function_stats" for event in json.load(pipe)["traceEvents"])
    assert process.returncode == 0


def test_repeat_fills_a_folder_and_never_mixes_two_sets(cli):
    command = ["run", "-q", "--repeat", "3", "-o", "runs", "-c", WORK]
    assert cli(*command).returncode == 0
    assert [saved(cli, f"runs/{name}").calls("work") for name in os.listdir(cli.folder / "runs")] == [7, 7, 7]
    assert "already holds traces" in cli(*command).stderr


def test_repeat_stops_at_a_failure(cli):
    done = cli("run", "-q", "--repeat", "3", "-o", "runs", "-c", "exit(5)")
    assert (done.returncode, os.listdir(cli.folder / "runs")) == (5, ["run-1.json.gz"])
    assert "Stopped after run 1 of 3" in done.stderr


def test_a_nested_run_has_a_trace_of_its_own(cli):
    outer = cli.run("--", *VMTRACE, "run", "-q", "-o", "inner.json", "-c", WORK + "exit(3)", status=3)
    assert (saved(cli, "inner.json").calls("work"), outer.calls("work"), outer.stderr) == (7, 0, "")
    assert outer.calls("record_command") == 0


def test_a_variable_is_named_after_its_option_in_every_command(cli):
    run = cli.run("-c", WORK)
    assert "counters" in json.loads(cli("report", run.path, env={"VMTRACE_JSON": 1}).stdout)


def test_a_category_that_is_nearly_ours_may_be_the_programs_own(cli):
    assert "Did you mean functions?" in cli.run("--disable", "function", "-c", "pass").stderr
    assert cli.run("--disable", "billing", "--enable", "disabled-by-default-gc", "-c", "pass").stderr == ""
