import os
import pty
import subprocess
import sys

# The work lasts until the test has seen what it was waiting for.
SLOW_WORK = """
import sys, vmtrace.report.progress as bars
bars.PATIENCE_S = 0
with bars.progress("outer"), bars.progress("Reading [bold]\\x1b]0;x") as advance_to:
    advance_to(1, 4)
    sys.stdin.read()
"""
QUICK_WORK = """
import vmtrace.report.progress as bars
bars.PATIENCE_S = 600
with bars.progress("Reading") as advance_to:
    advance_to(1, 4)
"""


def on_terminal(code, until=None):
    screen, terminal = pty.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stderr=terminal, env=environment
    ) as child:
        os.close(terminal)
        try:
            while chunk := os.read(screen, 4096):
                shown += chunk
                if until and until in shown:
                    child.stdin.close()
        except OSError:
            pass  # Linux's way to say that the other end has closed.
    os.close(screen)
    assert child.returncode == 0
    return shown


def test_slow_work_shows_the_innermost_bar_as_text():
    assert rb"Reading [bold]\x1b]0;x" in on_terminal(SLOW_WORK, until=b"25%")


def test_quick_work_shows_nothing():
    assert on_terminal(QUICK_WORK) == b""


def test_a_pipe_gets_nothing_even_with_colour_forced():
    code = SLOW_WORK.replace("sys.stdin.read()", "import time; time.sleep(0.3)")
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, env={"FORCE_COLOR": "1"}, check=True
    )
    assert result.stderr == b""
