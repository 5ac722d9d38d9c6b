"""The option `--vmtrace`. Every pytest run loads this, so the work is in another module.

PYTEST_DONT_REWRITE
"""

import pytest


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("vmtrace")
    group.addoption(
        "--vmtrace", action="store_true", help="Record a trace, with one top-level event per test."
    )
    group.addoption(
        "--vmtrace-output",
        metavar="FILE",
        help="Where the trace goes, by default vmtrace.json.gz. It implies --vmtrace.",
    )


def pytest_configure(config: "pytest.Config") -> None:
    if config.option.vmtrace or config.option.vmtrace_output:
        from vmtrace.errors import VmtraceError

        try:
            from vmtrace.integrations.pytest_recording import SuiteRecording

            config.pluginmanager.register(SuiteRecording(config), "vmtrace-recording")
        except (VmtraceError, ImportError) as error:
            raise pytest.UsageError(f"--vmtrace: {error}") from error
