"""Run a program so that it, and whoever started vmtrace, hardly notice the process in between.

The program stays in vmtrace's process group, so the terminal, pipelines and job control work as usual.
"""

import contextlib
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from vmtrace.errors import VmtraceError

FATAL_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGABRT,
    signal.SIGPROF,
    signal.SIGVTALRM,
)
_RELAYED = (*FATAL_SIGNALS, signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT)
# systemd and `timeout` signal vmtrace first and the other processes a moment later.
_GRACE_SECONDS = 0.02


class Exit(NamedTuple):
    pid: int
    status: int
    """The exit status, or minus the number of the signal that killed the program."""
    started_ns: int
    ended_ns: int
    """Both on the clock of time.monotonic_ns()."""
    usage: resource.struct_rusage
    signalled: bool
    """Someone asked for the run to end, whatever the program made of that."""


def run_to_exit(
    command: Sequence[str], environment: Mapping[str, str], redirect: Mapping[int, int] | None = None
) -> Exit:
    """Run `command` and wait for it. `redirect` maps a descriptor of the program to one of ours."""
    _fill_closed_standard_descriptors()
    with contextlib.ExitStack() as stack:
        # Were it ignored, the kernel would throw the exit status away.
        stack.enter_context(handling([signal.SIGCHLD], signal.SIG_DFL))
        with _signals_blocked() as usual_mask:
            started_ns = time.monotonic_ns()
            pid = _spawn(command, environment, redirect or {}, usual_mask)
            ask_witness = stack.enter_context(_witness(pid))
            # Only now, so that the program inherits any signal that was ignored, as under nohup.
            inbox = stack.enter_context(_signal_inbox())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        signalled = False
        while True:
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                signalled |= _asks_to_end(_drain(inbox))
                return Exit(pid, code, started_ns, time.monotonic_ns(), usage, signalled)
            select.select([inbox], [], [])
            signalled |= _asks_to_end(_relay(pid, inbox, ask_witness))


def exit_like(status: int) -> NoReturn:
    """End this process the way that the program ended."""
    if status >= 0:
        sys.exit(status)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours must not replace the program's core file.
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    signal.raise_signal(-status)
    sys.exit(128 - status)  # Process 1 of a container is immune to its own signals.


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, object], None] | int) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            # None is a handler that was set from C, as PYTHONFAULTHANDLER does.
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


def _asks_to_end(numbers: Iterable[int]) -> bool:
    return not {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}.isdisjoint(numbers)


def _fill_closed_standard_descriptors() -> None:
    """Or one of our sockets would become our stderr. The program still finds them closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR | os.O_CLOEXEC)) <= 2:
        pass
    os.close(descriptor)


def _spawn(
    command: Sequence[str], environment: Mapping[str, str], redirect: Mapping[int, int], mask: Iterable[int]
) -> int:
    try:
        return os.posix_spawnp(
            command[0],
            list(command),
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in redirect.items()],
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two for its own sake.
        )
    except (OSError, ValueError) as error:
        raise VmtraceError(f"Cannot run {command[0]!r}: {getattr(error, 'strerror', error)}.") from error


@contextlib.contextmanager
def _signals_blocked() -> Iterator[Iterable[int]]:
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield usual_mask
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)


@contextlib.contextmanager
def _signal_inbox() -> Iterator[socket.socket]:
    """Yield a socket that receives one byte for each signal."""
    inbox, sender = socket.socketpair()
    with inbox, sender, handling((*_RELAYED, signal.SIGCHLD), lambda *_: None):
        inbox.setblocking(False)
        sender.setblocking(False)
        previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        try:
            yield inbox
        finally:
            signal.set_wakeup_fd(previous)


def _drain(inbox: socket.socket) -> list[int]:
    try:
        return [number for number in inbox.recv(4096) if number != signal.SIGCHLD]
    except BlockingIOError:
        return []


@contextlib.contextmanager
def _witness(program: int) -> Iterator[Callable[[], set[int]]]:
    """Yield a function that returns the signals sent to the whole group since it was last called."""
    ours, theirs = socket.socketpair()
    # Nothing on its command line says "vmtrace", or `pkill -f vmtrace` would look like a signal to the group.
    arguments = ["-IS", "-", "signal-witness", str(theirs.fileno()), str(program)]
    with theirs, Path(__file__).with_name("witness.py").open("rb") as source:
        process = subprocess.Popen(
            [os.path.realpath(sys.executable), *arguments],
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )

    def ask() -> set[int]:
        try:
            ours.send(b"?")
            return set(ours.recv(256)[1:])
        except OSError:
            return set()

    with ours, process:
        try:
            yield ask
        finally:
            process.kill()


def _relay(program: int, inbox: socket.socket, ask_witness: Callable[[], set[int]]) -> list[int]:
    """Pass on the signals that the program did not get for itself, and return all that came."""
    received: list[int] = []
    sent_to_group: set[int] = set()
    while fresh := _drain(inbox):
        received += fresh
        sent_to_group |= ask_witness()
        if not sent_to_group.issuperset(received) and received == fresh:
            time.sleep(_GRACE_SECONDS)
            sent_to_group |= ask_witness()
    # Neither call is allowed once the program has changed its user, and on some systems once it has ended.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        in_our_group = os.getpgid(program) == os.getpgrp()
        for number in dict.fromkeys(received):
            if not (in_our_group and number in sent_to_group):
                os.kill(program, number)
    if [number for number in received if number in (signal.SIGTSTP, signal.SIGCONT)][-1:] == [signal.SIGTSTP]:
        with handling([signal.SIGTSTP], signal.SIG_DFL):
            signal.raise_signal(signal.SIGTSTP)  # The shell takes the terminal back when it sees us stop.
    return received
