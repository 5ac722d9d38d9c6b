"""However a signal is sent, the program gets it once, and there is a trace afterwards."""

import contextlib
import fcntl
import os
import pty
import signal
import subprocess
import termios

import pytest
from running import TIMEOUT_SECONDS, VMTRACE, Run, wait_until

# The kernel's wake-up byte counts every delivery, where Python would merge two calls of a handler.
COUNTER = """
    import os, signal, sys

    if "own-group" in sys.argv:
        os.setpgid(0, 0)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for name in "INT TERM HUP QUIT USR1 USR2 WINCH ALRM".split():
        signal.signal(getattr(signal, "SIG" + name), lambda *_: None)
    print(os.getpid(), flush=True)
    while (number := os.read(reader, 1)[0]) != signal.SIGALRM:
        print(signal.Signals(number).name, flush=True)
"""
SLEEPER = """
    import os, time

    def ready():
        print(os.getpid(), flush=True)

    try:
        ready()
        time.sleep(100)
    finally:
        print("cleaned up")
"""


@contextlib.contextmanager
def started(cli, source, *arguments, **options):
    """Yield vmtrace's process and the program's pid, once the program is ready."""
    options.setdefault("start_new_session", "process_group" not in options)
    command = [*VMTRACE, "run", "-q", cli.write(source), *arguments]
    environment = os.environ | {"TMPDIR": str(cli.folder)}
    with subprocess.Popen(
        command, cwd=cli.folder, env=environment, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


def remaining_signals(process):
    """SIGALRM ends the counter. It goes through vmtrace, so it comes after any duplicate."""
    process.send_signal(signal.SIGALRM)
    rest = process.stdout.read().split()
    assert process.wait(TIMEOUT_SECONDS) == 0
    return rest


def state(pid):
    """R, S, T or Z as ps shows it, or nothing if the process is gone."""
    listing = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False
    )
    return listing.stdout.strip()[:1]


@pytest.mark.parametrize("arguments", [[], ["own-group"]])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(cli, send, arguments):
    with started(cli, COUNTER, *arguments) as (process, _):
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH"):
            send(process.pid, getattr(signal, name))
            assert process.stdout.readline() == f"{name}\n"
        assert remaining_signals(process) == []


def test_a_signal_to_the_group_does_not_hide_another_to_vmtrace(cli):
    with started(cli, COUNTER) as (process, _):
        os.killpg(process.pid, signal.SIGUSR1)
        os.kill(process.pid, signal.SIGTERM)
        assert {process.stdout.readline(), process.stdout.readline()} == {"SIGUSR1\n", "SIGTERM\n"}
        assert remaining_signals(process) == []


def test_ctrl_c_on_a_terminal_arrives_once(cli):
    keyboard, terminal = pty.openpty()
    with started(cli, COUNTER, stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as (
        process,
        _,
    ):
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        assert remaining_signals(process) == []
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_vmtrace_dies_as_the_program_did_and_leaves_a_trace(cli, send, number):
    with started(cli, SLEEPER) as (process, _):
        send(process.pid, number)
        assert process.stdout.read() == ("cleaned up\n" if number == signal.SIGINT else "")
        assert process.wait(TIMEOUT_SECONDS) == -number
    assert Run(0, "", "", cli.folder / "vmtrace.json.gz").calls("ready") == 1


def test_sigkill_to_vmtrace_ends_the_program_and_leaves_the_spool(cli):
    with started(cli, SLEEPER) as (process, program):
        process.kill()
        wait_until(lambda: state(program) in ("", "Z"))
    (spool,) = cli.folder.glob("vmtrace-*")
    assert '"ready"' in cli("report", "--json", spool).stdout


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_job_control_stops_and_continues_both(cli, send):
    with started(cli, COUNTER, process_group=0) as (process, program):
        send(process.pid, signal.SIGTSTP)
        wait_until(lambda: state(process.pid) == state(program) == "T")
        send(process.pid, signal.SIGCONT)
        wait_until(lambda: "T" not in (state(process.pid), state(program)))
        assert remaining_signals(process) == []


def test_the_program_inherits_ignored_and_blocked_signals(cli):
    def like_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    source = """
        import signal
        print(signal.getsignal(signal.SIGHUP).name, signal.getsignal(signal.SIGTERM).name)
        print(*(number.name for number in signal.pthread_sigmask(signal.SIG_BLOCK, [])))
    """
    assert cli.record(source, preexec_fn=like_nohup).stdout == "SIG_IGN SIG_DFL\nSIGUSR2\n"


def test_a_command_does_not_inherit_pythons_ignored_sigpipe(cli):
    assert cli.run("--", "sh", "-c", "kill -PIPE $$", status=None).status == -signal.SIGPIPE


def test_the_status_survives_an_ignored_sigchld(cli):
    cli.record(
        "raise SystemExit(6)", status=6, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    )
