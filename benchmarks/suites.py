"""Other people's tests, run untraced and under `vmtrace run`. Prints each test whose result differs.

python benchmarks/suites.py                      CPython's tests; needs a Python with its `test` package
python benchmarks/suites.py test_gc test_sys     some of them
python benchmarks/suites.py path/to/jinja2/tests a project's tests, run by pytest in the folder above
"""

import argparse
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from measuring import print_machine

from vmtrace.recorder.settings import OPTIONAL_CATEGORIES

CPYTHON = ["gc", "importlib", "threading", "generators", "builtin", "re", "sys", "asyncio"]
WAYS = {"defaults": [], "everything": ["--enable", ",".join(OPTIONAL_CATEGORIES)]}


def outcomes(suite, launcher, log):
    """By the test's name. The exit status is one more, so a crash is a difference too."""
    results = log.with_suffix(".xml")
    results.unlink(missing_ok=True)
    if Path(suite).exists():
        path = Path(suite).resolve()
        folder, arguments = path.parent, ["pytest", "-q", "-p", "no:cacheprovider", path]
    else:
        folder, arguments = log.parent, ["test", "-v", "--timeout=900", suite]
    with log.open("w") as output:
        status = subprocess.call(
            [*launcher, sys.executable, "-m", *arguments, f"--junit-xml={results}"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    found = {"(exit status)": str(status)}
    for case in ElementTree.parse(results).iter("testcase") if results.exists() else ():
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        verdicts = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        if found.get(name, "passed") == "passed":
            found[name] = verdicts[0] if verdicts else "passed"
    return found


def compare(suite, logs):
    label = suite.strip("./").replace("/", "-")
    plain = outcomes(suite, [], logs / f"{label}-untraced.log")
    passed = list(plain.values()).count("passed")
    print(f"{suite}: {len(plain) - 1} tests, of which {passed} pass untraced", flush=True)
    for way, options in WAYS.items():
        trace = logs / f"{label}-{way}.json"
        launcher = [Path(sys.executable).with_name("vmtrace"), "run", "-q", "-o", trace, *options]
        # The cap keeps a slice for each call from filling the disk.
        traced = outcomes(suite, [*launcher, "--max-size", "32MB", "--"], trace.with_suffix(".log"))
        changed = sorted(name for name in plain | traced if plain.get(name) != traced.get(name))
        print(f"  {way}: {len(changed)} differ{'' if trace.exists() else ', and NO TRACE was saved'}")
        for name in changed[:30]:
            print(f"    {name}: {plain.get(name, 'not run')} -> {traced.get(name, 'not run')}", flush=True)
        trace.unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", default=[f"test_{name}" for name in CPYTHON])
    parser.add_argument("--logs", type=Path, help="a folder for the output of each run")
    arguments = parser.parse_args()
    logs = (arguments.logs or Path(tempfile.mkdtemp(prefix="suites-"))).resolve()
    logs.mkdir(parents=True, exist_ok=True)
    # A background job starts with SIGINT ignored. Some tests would inherit that, and wait for it forever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print_machine()
    for suite in arguments.suites:
        compare(suite, logs)
    print(f"The output of each run is in {logs}.")


if __name__ == "__main__":
    main()
