"""Record a test run: each process into one shared folder, which the first process saves as a trace."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Generator
from typing import Any

import pytest

from vmtrace.errors import VmtraceError
from vmtrace.integrations.requests import code_of
from vmtrace.outputs import check_writable
from vmtrace.recorder import saving
from vmtrace.recorder._core import TopLevel
from vmtrace.recorder.session import close_recording, is_open, open_recording
from vmtrace.recorder.settings import Settings

DEFAULT_OUTPUT = "vmtrace.json.gz"


class SuiteRecording:
    def __init__(self, config: pytest.Config) -> None:
        self._settings = Settings.from_environment(os.environ)
        self._is_worker = hasattr(config, "workerinput")
        self._folder: str | None = getattr(config, "workerinput", {}).get("vmtrace_folder")
        self._output: str = config.option.vmtrace_output or DEFAULT_OUTPUT
        self._path = os.path.join(config.invocation_params.dir, self._output)
        self._recording_pid: int | None = None
        self._status: str | None = None
        self._any_test_ran = False
        self._message = "vmtrace: The tests are events of the recording that was already running."
        if not self._is_worker and not is_open():
            if self._output.endswith(".py") or os.path.isdir(self._path):
                raise VmtraceError(f"{self._output} is a Python file or a folder. Name a file for the trace.")
            check_writable(self._path)
        elif not self._is_worker and config.option.vmtrace_output:
            raise VmtraceError(
                "A recording is already running, and has its own output. Drop --vmtrace-output."
            )

    def _start(self) -> None:
        if self._folder and not is_open():
            open_recording(self._folder, self._settings)
            self._recording_pid = os.getpid()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self._is_worker or is_open():
            return
        self._folder = tempfile.mkdtemp(prefix="vmtrace-")
        # A process that runs no test would be one long event: xdist's controller, or an idle worker.
        if not session.config.pluginmanager.has_plugin("dsession"):
            self._start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["vmtrace_folder"] = self._folder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._start()
        self._status = None
        event = TopLevel(item.nodeid, "test")
        event.describe(handler=code_of(getattr(item, "function", None)))
        event.begin()
        try:
            return (yield)
        finally:
            event.describe(status=self._status)
            event.end()

    def pytest_runtest_logstart(self) -> None:
        self._any_test_ran = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._status in ("failed", "error") or (report.passed and report.when != "call"):
            return
        if hasattr(report, "wasxfail"):
            self._status = "xpassed" if report.passed else "xfailed"
        else:
            self._status = "error" if report.failed and report.when != "call" else report.outcome

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """After xdist's own, which waits for the workers."""
        if self._recording_pid == os.getpid():
            close_recording()
        if self._folder and not self._is_worker and not self._save(self._folder):
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def _save(self, folder: str) -> bool:
        try:
            if self._any_test_ran and (spools := saving.spool_files(folder)):
                saving.save_trace(spools, self._path)
                self._message = f"vmtrace: Saved the trace. Next: vmtrace slow {shlex.quote(self._output)}"
            else:
                self._message = "vmtrace: No test ran, so no trace was saved."
        except VmtraceError as error:
            self._message = f"vmtrace: {error} The recording is kept in {folder}."
            return False
        shutil.rmtree(folder, ignore_errors=True)
        return True

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.write_line(self._message)
