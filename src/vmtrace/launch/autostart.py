"""Imported by vmtrace.pth as Python starts, if VMTRACE_DIR is set: records with no parent process."""

import os
import sys


def _wanted() -> bool:
    if sys.path[:1] == [os.path.join(os.path.dirname(__file__), "hook")]:
        return False  # `vmtrace run` started us, and its own hook comes next, when the path is complete.
    # `vmtrace report $VMTRACE_DIR` must not add to what it reads.
    return os.path.basename(sys.argv[0]) != "vmtrace" and sys.orig_argv[1:3] != ["-m", "vmtrace"]


if _wanted():
    try:
        from vmtrace.recorder.session import keep_folder_pruned, start_from_environment

        start_from_environment()
        keep_folder_pruned()
    except Exception as error:
        if sys.stderr:
            print(f"vmtrace: Not recording. {error}", file=sys.stderr)
