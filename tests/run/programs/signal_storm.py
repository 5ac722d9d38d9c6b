"""Handlers run between any two instructions, call functions, open spans and raise."""

import signal

import vmtrace


class Interrupted(Exception):
    pass


def tick():
    pass


def busy(depth):
    with vmtrace.timer("busy"):
        return depth and busy(depth - 1)


def handler(number, frame):
    global armed  # noqa: PLW0603
    with vmtrace.span("handler"):
        busy(1)
    if armed:
        armed = False
        raise Interrupted


armed = False
signal.signal(signal.SIGALRM, handler)
for _ in range(300):
    try:
        armed = True
        signal.setitimer(signal.ITIMER_REAL, 0.0002)
        while True:
            with vmtrace.span("job"):
                busy(3)
    except Interrupted:
        tick()
print("survived")
