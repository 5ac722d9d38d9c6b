"""Fixtures for every test folder, and a guard against testing a stale build."""

import os
import signal
import sysconfig
from pathlib import Path

import pytest
from running import Vmtrace

import vmtrace

# These ask what dominated a real run, or what a sampler saw of it. A busy machine can change the true answer,
# so they get a second attempt, which the summary lists. To hunt a rare fault, use --force-reruns 0.
AT_THE_SCHEDULERS_MERCY = (
    "tests/gc/test_tune.py",
    "tests/inline_caches/test_planted.py",
    "tests/inline_caches/test_transitions.py",
    "tests/recorder/test_culprits.py",
    "tests/reports/test_findings.py",
    "tests/reports/test_recorded.py",
    "tests/web/test_causes.py",
)


def stale_modules(package):
    """A compiled module shadows its sources, so after an edit the old code would be tested in silence."""
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    for module in package.rglob(f"*{suffix}"):
        name = module.name.removesuffix(suffix)
        # Its sources are the file of the same name, the folder of that name, and the declarations.
        sources = [
            *module.parent.glob(f"{name}.py"),
            *module.parent.glob(f"{name.lstrip('_')}/*.py"),
            *module.parent.glob(f"{name.lstrip('_')}/*.pxd"),
            *module.parent.glob(f"{name.lstrip('_')}/*.h"),
            *module.parent.glob("*.pxd"),
        ]
        if newer := [source for source in sources if source.stat().st_mtime > module.stat().st_mtime]:
            yield f"{module.name} is older than {newer[0].relative_to(package)}"


def pytest_sessionstart():
    package = Path(vmtrace.__file__).parent
    if package.parent.name == "src" and (stale := list(stale_modules(package))):
        raise pytest.UsageError(f"{'; '.join(stale)}. Run `make build`.")
    for name in [name for name in os.environ if name.startswith("VMTRACE_")]:
        del os.environ[name]
    # A background job ignores SIGINT, and nohup SIGHUP. The programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(AT_THE_SCHEDULERS_MERCY):
            item.add_marker(pytest.mark.flaky(reruns=1))


@pytest.fixture
def cli(tmp_path):
    """The real command line, working in the test's own folder. See running.Vmtrace."""
    return Vmtrace(tmp_path)
