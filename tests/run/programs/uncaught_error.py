"""The traceback of an uncaught error passes through exec and a regex, and shows no tracer."""

import sys
import traceback


def tick():
    exec("import re; re.compile('(')")


sys.excepthook = lambda *error: traceback.print_exception(*error, file=sys.stdout)
tick()
