"""What a span costs, beside contextlib.nullcontext, VizTracer's log_event and an OpenTelemetry span.

Forks take turns on one core. A figure is the median CPU time of a batch, less that of an empty loop.
"""

import argparse
import contextlib
import statistics
import tempfile
import time

from measuring import print_machine, print_table, print_targets, stay_on_one_core, worker

import vmtrace

BATCH = 2000


def batches(manager):
    while True:
        start = time.thread_time_ns()
        for _ in range(BATCH):
            with manager("work"):
                pass
        yield (time.thread_time_ns() - start) / BATCH


def empty_loop(_folder):
    while True:
        start = time.thread_time_ns()
        for _ in range(BATCH):
            pass
        yield (time.thread_time_ns() - start) / BATCH


def null_context(_folder):
    yield from batches(contextlib.nullcontext)


def span_off(_folder):
    yield from batches(vmtrace.span)


def nested_span(folder):
    with vmtrace.record(f"{folder}/nested.json"), vmtrace.span("outer"):
        yield from batches(vmtrace.span)


def top_level_span(folder):
    with vmtrace.record(f"{folder}/top.json"):
        yield from batches(vmtrace.span)


def log_event(_folder):
    from viztracer import VizTracer

    tracer = VizTracer(verbose=0)
    tracer.start()
    yield from batches(tracer.log_event)


def opentelemetry_span(_folder):
    from opentelemetry.sdk.trace import TracerProvider

    # With no processor and no exporter, which is the least that it can cost.
    yield from batches(TracerProvider().get_tracer("benchmark").start_as_current_span)


CASES = {
    empty_loop: "an empty loop",
    null_context: "contextlib.nullcontext()",
    span_off: "span, nothing recording",
    nested_span: "nested span",
    log_event: "VizTracer's log_event",
    top_level_span: "top-level span with its dump",
    opentelemetry_span: "OpenTelemetry SDK span",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    stay_on_one_core()
    print_machine()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        turns = [stack.enter_context(worker(case, folder)) for case in CASES]
        samples = [[turn() for turn in turns] for _ in range(rounds)]
    loop_ns, *others = map(statistics.median, zip(*samples, strict=True))
    cost = {case: ns - loop_ns for case, ns in zip(list(CASES)[1:], others, strict=True)}
    print_table(["", "ns"], [[CASES[case], f"{ns:.0f}"] for case, ns in cost.items()])
    pairs = (
        (span_off, null_context, 1 / 2),
        (nested_span, log_event, 1 / 10),
        (top_level_span, opentelemetry_span, 1 / 5),
    )
    print_targets(
        (f"{CASES[ours]} / {CASES[theirs]}", cost[ours] / cost[theirs], limit, "{:.3f}")
        for ours, theirs, limit in pairs
    )


if __name__ == "__main__":
    main()
