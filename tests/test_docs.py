"""Every `$ ` command in a console block of the manual works. A page's commands share one folder."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from running import REPOSITORY

from vmtrace.cli.main import COMMANDS

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]


def commands_in(page):
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    commands = []
    for block in blocks:
        lines = iter(block.splitlines())
        for line in lines:
            if line.startswith("$ "):
                command = line[2:]
                # A command goes on after a backslash or inside double quotes.
                while command.endswith("\\") or command.count('"') % 2:
                    command += "\n" + next(lines)
                commands.append(command)
    return commands


@pytest.mark.parametrize("page", [page for page in PAGES if commands_in(page)], ids=lambda page: page.name)
def test_commands_work(cli, page):
    shutil.copytree(REPOSITORY / "examples", cli.folder / "examples")
    settings = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "BROWSER": "true"}
    for command in commands_in(page):
        if command.startswith("make "):
            continue  # It is what runs this test.
        done = cli.execute("sh", "-c", command, env=settings, timeout=600)
        # Whether a gate on timings passes is up to the machine.
        allowed = (0, 1) if "--fail-over" in command else (0,)
        assert done.returncode in allowed, f"{command}\n{done.stderr}"
        assert "Traceback" not in done.stderr, f"{command}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\(([^)#:]+)[#)]", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_the_reference_has_every_option(cli, name):
    shown = cli(name, "--help", env={"COLUMNS": 200, "TERM": "dumb"}).stdout
    assert shown.count(f"vmtrace {name} ") >= 2  # The first is the usage line.
    section = re.search(
        rf"^## {name}\n(.*?)(?=^## |\Z)", (REPOSITORY / "docs/cli.md").read_text(), re.DOTALL | re.MULTILINE
    )
    options = set(re.findall(r"^[ │*]{1,5}(?:-\w, )?(--[a-z-]+)", shown, re.MULTILINE)) - {"--help"}
    assert options
    assert [option for option in sorted(options) if not re.search(rf"{option}(?![\w-])", section[1])] == []
