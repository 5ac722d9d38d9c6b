"""`record`, `start` and `stop`: a recording that the program itself turns on and saves."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable
from typing import Self, TypedDict, Unpack

from vmtrace.errors import VmtraceError
from vmtrace.outputs import check_writable
from vmtrace.recorder import _core, saving, session
from vmtrace.recorder.settings import Settings


class Options(TypedDict, total=False):
    """As the options of `vmtrace run`. A duration is text such as "100ms", or a number of seconds."""

    enable: str | Iterable[str]
    disable: str | Iterable[str]
    keep_slower_than: str | float | None
    max_size: str | int | None
    min_duration: str | float | None
    max_depth: int | None
    include: str | Iterable[str]
    exclude: str | Iterable[str]
    trace_gc: bool
    trace_gc_nvp: bool
    trace_gc_ignore_scavenger: bool


class Recording:
    """A context manager. The trace is saved however the block ends."""

    def __init__(self, path: str | os.PathLike[str], **options: Unpack[Options]) -> None:
        self.path = os.path.abspath(path)
        self._keeps_spools = os.path.isdir(path) or os.fspath(path).endswith(os.sep)
        self._settings = Settings(**options)
        self._folder = self.path
        self._stretch: _core.Stretch | None = None
        self._pid = 0

    def start(self) -> Self:
        if self in _running:
            raise VmtraceError("This recording is already running.")
        with _core.unrecorded():
            if self._keeps_spools and session.is_open():
                raise VmtraceError("A recording is already running, so this one needs a file, not a folder.")
            if not self._keeps_spools:
                check_writable(self.path)
            self._pid = os.getpid()
            _running.append(self)
            if session.is_open():
                session.widen(self._settings)
                self._stretch = _core.Stretch()
            elif not self._keeps_spools:
                self._folder = tempfile.mkdtemp(prefix="vmtrace-")
        if self._stretch is None:
            try:
                session.open_recording(self._folder, self._settings)
            except BaseException:
                _running.remove(self)
                raise
            if self._keeps_spools:
                session.keep_folder_pruned()
        else:
            self._stretch.__enter__()
            with _core.unrecorded():
                self._earlier = saving.snapshot(_core.spool_path())
        return self

    def stop(self) -> str:
        """Save the trace, and return its path. Recordings nested in this one are saved first."""
        if self not in _running:
            return self.path
        while self._stretch is None and _running[-1] is not self:
            _running[-1].stop()
        _running.remove(self)
        # A forked child records on, into a spool of its own, and its parent does the saving.
        if self._pid == os.getpid():
            self._stop_outermost() if self._stretch is None else self._stop_nested(self._stretch)
        return self.path

    def _stop_outermost(self) -> None:
        session.close_recording()
        if not self._keeps_spools:
            try:
                saving.save_trace(saving.spool_files(self._folder), self.path)
            except VmtraceError as error:
                raise VmtraceError(f"{error} The recording is kept in {self._folder}.") from error
            shutil.rmtree(self._folder, ignore_errors=True)

    def _stop_nested(self, stretch: _core.Stretch) -> None:
        self._stretch = None
        try:
            with _core.unrecorded():
                session.flush()
                stretch.catch_up()
                saving.save_stretch(self._earlier, stretch, self._settings, self.path)
        finally:
            stretch.__exit__(None, None, None)
            with _core.unrecorded():
                session.narrow(self._settings)

    __enter__ = start

    def __exit__(self, *exception: object) -> None:
        self.stop()


_running: list[Recording] = []


def stop_latest() -> str | None:
    return _running[-1].stop() if _running else None


@atexit.register
def _stop_all() -> None:
    while _running:
        stop_latest()
