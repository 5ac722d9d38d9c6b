"""Finalizers, weak references and collector callbacks re-enter everything that is being timed."""

import gc
import re
import sys
import weakref

import vmtrace


def tick():
    pass


def meddle(*_):
    with vmtrace.span("meddling"), vmtrace.timer("meddling"):
        sys.modules.pop("colorsys", None)
        __import__("colorsys")
        re.purge()
        re.compile("a+b")
        eval("1 + 1")
        vmtrace.instant("meddled")


class Cycle:
    def __init__(self):
        self.itself = self

    def __del__(self):
        tick()
        meddle()
        gc.collect(0)


def suspended():
    try:
        with vmtrace.span("suspended"):
            yield
    finally:
        tick()


gc.callbacks.append(lambda phase, info: vmtrace.counter(phase, 1))
gc.set_threshold(5)
references = []
for _ in range(100):
    with vmtrace.span("job"):
        cycle = Cycle()
        cycle.generator = suspended()
        next(cycle.generator)
        references.append(weakref.ref(cycle, lambda _: eval("[[] for _ in range(9)]")))
        del cycle
        [[] for _ in range(20)]
gc.collect()
print("alive", sum(reference() is not None for reference in references))
gc.callbacks.clear()
gc.collect()
