"""Progress bars on stderr: only on a terminal, and only once the work has taken a second.

with progress("Saving the trace") as advance_to:
    for done, spool in enumerate(spools):
        advance_to(done, len(spools))
"""

import atexit
import contextlib
import sys
import threading
from collections.abc import Iterator

from vmtrace.model.watching import AdvanceTo
from vmtrace.report.terminal import plain

PATIENCE_S = 1.0
_REDRAW_S = 0.1


class _Work:
    def __init__(self, description: str) -> None:
        self.description = plain(description)
        self.done = 0.0
        self.total: float | None = None

    def advance_to(self, done: float, total: float | None) -> None:
        self.done, self.total = done, total


_open_work: list[_Work] = []
_painters: list[tuple[threading.Thread, threading.Event]] = []


@contextlib.contextmanager
def progress(description: str) -> Iterator[AdvanceTo]:
    """Show a bar while the block runs, and erase it afterwards. With no total, the bar pulses.

    Blocks may nest: there is one bar, and it shows the innermost.
    """
    work = _Work(description)
    if not _open_work and sys.stderr is not None and sys.stderr.isatty():
        finished = threading.Event()
        painter = threading.Thread(target=_paint, args=(finished,), daemon=True)
        painter.start()
        _painters.append((painter, finished))
    _open_work.append(work)
    try:
        yield work.advance_to
    finally:
        _open_work.remove(work)
        if not _open_work:
            erase_bar()


@atexit.register
def erase_bar() -> None:
    """Give the terminal back now. An error can leave a block open, inside a suspended generator."""
    while _painters:
        painter, finished = _painters.pop()
        finished.set()
        painter.join()


def _paint(finished: threading.Event) -> None:
    if finished.wait(PATIENCE_S):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as display:
        shown = None
        while not finished.is_set():
            for work in _open_work[-1:]:
                if work is not shown:
                    for stale in display.task_ids:
                        display.remove_task(stale)
                    task, shown = display.add_task(work.description, total=None), work
                display.update(task, completed=work.done, total=work.total, refresh=True)
            finished.wait(_REDRAW_S)
