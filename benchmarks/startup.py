"""What vmtrace adds to starting: of `vmtrace run`, of a traced child, of `import vmtrace`, of any Python.

The commands take turns, and a figure is the median wall time.
"""

import argparse
import compileall
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

from measuring import print_machine, print_table, print_targets

import vmtrace
from vmtrace.launch.recording import HOOK_FOLDER

BIN = Path(sys.executable).parent


def bare_python(folder, start_file=""):
    """An environment that has nothing installed but, if given, vmtrace's start-up file."""
    venv.create(folder, symlinks=True)
    if start_file:
        site_packages = next(folder.glob("lib/python*/site-packages"))
        (site_packages / "vmtrace.pth").write_text(start_file)
    return folder / "bin" / "python"


def commands(folder):
    start_file = Path(sysconfig.get_path("purelib"), "vmtrace.pth")
    (folder / "spool").mkdir()
    (folder / "empty.py").touch()
    traced = {"PYTHONPATH": str(HOOK_FOLDER), "VMTRACE_DIR": str(folder / "spool")}
    return {
        "vmtrace run empty.py": ([BIN / "vmtrace", "run", "empty.py"], {}),
        "viztracer empty.py": ([BIN / "viztracer", "empty.py"], {}),
        "python": ([sys.executable, "empty.py"], {}),
        "python, traced child": ([sys.executable, "empty.py"], traced),
        "python -c 'import vmtrace'": ([sys.executable, "-c", "import vmtrace"], {}),
        "bare python": ([bare_python(folder / "bare"), "empty.py"], {}),
        "bare python with vmtrace.pth": (
            [bare_python(folder / "pth", start_file.read_text()), "empty.py"],
            {},
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    rounds = parser.parse_args().rounds
    print_machine()
    compileall.compile_dir(Path(vmtrace.__file__).parent, quiet=1)  # As pip does on installing.
    with tempfile.TemporaryDirectory() as folder:
        cases = commands(Path(folder))
        samples = {name: [] for name in cases}
        for _ in range(rounds):
            for name in random.sample(list(cases), len(cases)):
                command, settings = cases[name]
                start = time.perf_counter()
                subprocess.run(
                    command, env=os.environ | settings, cwd=folder, capture_output=True, check=True
                )
                samples[name].append((time.perf_counter() - start) * 1e3)
        if len(list(Path(folder, "spool").glob("*.spool"))) != rounds:
            sys.exit("The children were not recorded.")
    ms = {name: statistics.median(values) for name, values in samples.items()}
    print_table(["", "ms"], [[name, f"{value:.1f}"] for name, value in ms.items()])
    ours, theirs, python, child, imported, bare, installed = ms.values()
    print_targets(
        [
            ("vmtrace run / VizTracer, on an empty script", ours / theirs, 2, "{:.2f}x"),
            ("a traced child takes longer by", child - python, 5, "{:.1f} ms"),
            ("import vmtrace", imported - python, 5, "{:.1f} ms"),
            ("having vmtrace installed", installed - bare, 0.5, "{:.1f} ms"),
        ]
    )


if __name__ == "__main__":
    main()
