"""No file may grow any more, as on a full disk, and trying is fatal."""

import os
import resource
import signal

import vmtrace


def tick():
    pass


tick()
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
for number in range(60_000):
    with vmtrace.span("job", text="x" * 100, number=number):
        tick()
if not os.fork():
    os._exit(3)
print("child", os.waitstatus_to_exitcode(os.wait()[1]))
