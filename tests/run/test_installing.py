"""Installed outside the checkout, from a wheel and from a git URL, vmtrace records and reports the example.

Each test compiles the package and fetches its dependencies, so they run only with `make test-install`.
"""

import json
import os
import shutil
import sys

import pytest
from running import REPOSITORY

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_INSTALL"), reason="run by `make test-install`")


@pytest.fixture
def sh(cli):
    def run(*command, **options):
        done = cli.execute(*command, timeout=1200, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_elsewhere(cli, sh, route):
    sh(sys.executable, "-m", "venv", "env")
    python, vmtrace = cli.folder / "env/bin/python", cli.folder / "env/bin/vmtrace"
    sh("git", "clone", REPOSITORY, "clone")
    if route == "wheel":
        sh(python, "-m", "pip", "install", "build")
        sh(python, "-m", "build", "--outdir", "dist", "clone")  # The wheel is built from the source archive.
        sh(python, "-m", "pip", "install", *cli.folder.glob("dist/*.whl"))
    else:
        sh(python, "-m", "pip", "install", f"git+{(cli.folder / 'clone').as_uri()}")
    shutil.move(cli.folder / "clone/examples/shop.py", cli.folder)
    shutil.rmtree(cli.folder / "clone")

    assert sh(vmtrace, "run", "shop.py", "100").startswith("100 jobs done")
    sh(python, "shop.py", "100", env={"VMTRACE_DIR": "spools"})
    for recording in ("vmtrace.json.gz", "spools"):
        report = json.loads(sh(vmtrace, "report", "--json", recording))
        assert [row["count"] for row in report["functions"] if row["name"] == "Shop.make_product"] == [20_000]
    sh(vmtrace, "view", "vmtrace.json.gz", "-o", "page.html")  # It needs the files that are not Python.

    sh(python, "-m", "pip", "uninstall", "--yes", "vmtrace")
    assert list(cli.folder.glob("env/lib/*/site-packages/vmtrace*")) == []
