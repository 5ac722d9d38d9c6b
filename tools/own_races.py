"""Print ThreadSanitizer's reports on vmtrace's own memory, and fail if there are any. `make races` runs this.

That memory is the core's globals, what it allocates and the spool. The rest is Python objects, which
the interpreter allocates and hands from thread to thread by means that the sanitizer cannot see.
"""

import re
import sys
from pathlib import Path

OWN_MEMORY = re.compile(
    r"Location is (global .*(_core\.cpython|\.spool)|heap block .*\n.*\n *#1 .*_core\.cpython)"
)

reports = [
    report
    for log in Path(sys.argv[1]).iterdir()
    for report in log.read_text(errors="replace").split("WARNING: ThreadSanitizer: ")[1:]
]
own = [report for report in reports if OWN_MEMORY.search(report)]
print(*own, f"{len(own)} of {len(reports)} reports are on vmtrace's own memory.", sep="\n")
sys.exit(bool(own) or (not reports and "No report at all: the sanitizer cannot have run."))
