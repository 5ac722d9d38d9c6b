"""The two start-up hooks: sitecustomize under `vmtrace run`, and vmtrace.pth with VMTRACE_DIR."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import vmtrace
from vmtrace.launch import command_line
from vmtrace.launch.recording import HOOK_FOLDER

WORK = "def work(): pass\nfor _ in range(7): work()\n"
# In the environment of vmtrace itself, the folder's sitecustomize would run there too.
WITH_SITE = ["sh", "-c", 'PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}site exec "$@"', "sh"]
SURROUNDINGS = """
import sys
modules = sorted(sys.modules)
import json
print(json.dumps([sys.path, modules, [name for name in sys.path_importer_cache if name.endswith("hook")]]))
"""


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """The same version as ours, with nothing installed."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


@pytest.fixture(params=["with vmtrace", "without"])
def python(request, bare_python):
    return sys.executable if request.param == "with vmtrace" else bare_python


def test_the_path_and_the_modules_are_those_of_an_untraced_program(cli, python):
    path, modules, cached = json.loads(cli.run("--", python, "-c", SURROUNDINGS).stdout)
    usual_path, usual_modules, _ = json.loads(cli.execute(python, "-c", SURROUNDINGS).stdout)
    assert (path, cached) == (usual_path, [])
    assert set(usual_modules) <= set(modules)
    # A program cannot shadow a built-in or frozen module, so only those are safe to import ahead of it.
    added = [
        name for name in set(modules) - set(usual_modules) if not name.startswith(("vmtrace", "_cython"))
    ]
    origins = {name: importlib.util.find_spec(name).origin for name in added if name != "cython_runtime"}
    assert {name: origin for name, origin in origins.items() if origin not in ("built-in", "frozen")} == {}


def test_another_sitecustomize_runs_once_and_keeps_its_name(cli, python):
    cli.write("print('mine')\nMARK = 5", "site/sitecustomize.py")
    source = WORK + "import sitecustomize; print(sitecustomize.MARK)"
    run = cli.run("--", *WITH_SITE, python, "-c", source)
    assert (run.stdout, run.stderr, run.calls("work")) == ("mine\n5\n", "", 7)


def test_a_broken_sitecustomize_is_reported_as_usual(cli):
    cli.write("import not_there", "site/sitecustomize.py")
    command = [*WITH_SITE, sys.executable, "-c", WORK]
    run = cli.run("--", *command)
    assert "not_there" in run.stderr
    assert run.stderr == cli.execute(*command).stderr
    assert run.calls("work") == 7


def test_an_interpreter_without_vmtrace_gets_the_api_but_not_our_dependencies(cli, bare_python):
    source = """
        import importlib.util, vmtrace
        with vmtrace.span("borrowed"):
            print([name for name in ("msgspec", "click", "rich") if importlib.util.find_spec(name)])
    """
    run = cli.run("--", bare_python, cli.write(source))
    assert (run.stdout, len(run.events(name="borrowed"))) == ("[]\n", 1)


def other_pythons():
    candidates = [shutil.which("python3", path=os.defpath), shutil.which("python2", path=os.defpath)]
    if folder := os.environ.get("OTHER_PYTHONS"):
        candidates += sorted(Path(folder).glob("*/bin/python"))[:2]
    return [str(path) for path in candidates if path]


@pytest.mark.parametrize("other", other_pythons())
def test_another_python_is_either_recorded_or_named_and_says_nothing_itself(cli, other):
    run = cli.run("--", "sh", "-c", '"$0" -c "$1" 2>&1', other, WORK + "print('ran')")
    assert run.stdout == "ran\n"
    assert run.calls("work") == 7 if run.path.exists() else f"{other} (Python " in run.stderr


def test_the_install_command_is_shown_when_the_compiled_module_does_not_fit(cli, bare_python):
    site = cli.folder / "site"
    shutil.copytree(Path(vmtrace.__file__).parent, site / "vmtrace", ignore=shutil.ignore_patterns("*.so"))
    source = "import sys; print([name for name in sys.modules if 'vmtrace' in name or 'customize' in name])"
    hook = site / HOOK_FOLDER.relative_to(HOOK_FOLDER.parents[2])
    run = cli.run("--", "env", f"PYTHONPATH={hook}", bare_python, "-c", source)
    assert (run.stdout, run.path.exists()) == ("[]\n", False)
    assert f"{bare_python} -m pip install " in run.stderr
    assert "No Python was recorded" in run.stderr


def test_a_child_with_its_own_pythonpath_is_still_recorded(cli):
    assert cli.run("--", "env", "PYTHONPATH=lib", sys.executable, "-c", WORK).calls("work") == 7


def test_a_child_that_starts_after_the_run_leaves_nothing_behind(cli):
    environment = json.loads(cli.record("import json, os; print(json.dumps(dict(os.environ)))").stdout)
    done = subprocess.run([sys.executable, "-c", WORK], env=environment, capture_output=True, check=True)
    assert done.stderr == b""
    assert not os.path.exists(environment["VMTRACE_DIR"])


def test_vmtrace_dir_records_with_no_parent(cli):
    settings = {"VMTRACE_DIR": "spools"}
    for _ in range(2):
        assert cli.execute(sys.executable, "-c", WORK, env=settings).stderr == ""
    report = json.loads(cli("report", "--json", "spools", env=settings).stdout)
    assert [row["count"] for row in report["functions"] if row["name"] == "work"] == [14]
    assert len(list(cli.folder.glob("spools/*.spool"))) == 2  # `report` did not record itself.


@pytest.mark.parametrize(
    "settings", [{"VMTRACE_DIR": "/dev/null/x"}, {"VMTRACE_DIR": "x", "VMTRACE_MAX_SIZE": "big"}]
)
def test_a_bad_setting_costs_one_line_and_not_the_program(cli, settings):
    done = cli.execute(sys.executable, "-c", "print('ran')", env=settings)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (0, "ran\n", 1)


def test_installed_and_unused_it_imports_nothing(cli):
    assert (
        cli.execute(sys.executable, "-c", "import sys; print('vmtrace' in sys.modules)").stdout == "False\n"
    )


def test_installed_as_a_tool_it_runs_scripts_with_the_users_python(tmp_path, monkeypatch, bare_python):
    (tmp_path / "pipx_metadata.json").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("PATH", str(bare_python.parent))
    assert command_line.program_command(["-m", "app"]) == [str(bare_python), "-m", "app"]


def test_a_subinterpreter_runs_and_is_said_to_be_unrecorded(cli):
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    pytest.importorskip(name)
    run = cli.record(f"import {name} as api; api.run_string(api.create(), 'print(1, flush=True)')")
    assert run.stdout == "1\n"
    assert "A subinterpreter of" in run.stderr
    assert "Install" not in run.stderr
