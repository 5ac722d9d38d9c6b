"""Put each request's breakdown on its OpenTelemetry server span."""

import time

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor
from opentelemetry.trace import SpanKind, get_current_span

from vmtrace.integrations.requests import Request, current_request, on_begin
from vmtrace.recorder._core import TopLevel, current_event, is_recording


class _Ending:
    """Stands in for a span's `end`: by the time a processor hears of that, the attributes are frozen."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.end_span = span.end
        self.request = current_request()
        self.event: TopLevel | None = self.request.event if self.request else None
        self.end_time: int | None = None

    def __call__(self, end_time: int | None = None) -> None:
        if self.end_time is not None:
            return
        self.end_time = time.time_ns() if end_time is None else end_time
        request = self.request
        if request is not None and request.source is not None and not request.event.breakdown():
            # Django under ASGI ends the span on a helper thread, where the request's tables cannot be read.
            request.on_end += (self.finish,)
            if request.source is not None:
                return
        self.finish()

    def finish(self) -> None:
        if vars(self.span).pop("end", None) is None:
            return
        event = self.event or current_event()
        if event and (breakdown := event.breakdown()):
            self.span.set_attributes(
                {
                    "vmtrace.cause": max(breakdown, key=breakdown.__getitem__),
                    "vmtrace.wall_us": round(sum(breakdown.values()), 3),
                    **{f"vmtrace.{cause.replace(':', '.', 1)}_us": us for cause, us in breakdown.items()},
                }
            )
        self.end_span(self.end_time)


def _join_outer_span(request: Request) -> None:
    """The instrumentation is outside the application, so the span began before the request's event."""
    ending = getattr(get_current_span(), "end", None)
    if isinstance(ending, _Ending) and ending.request is None:
        ending.request, ending.event = request, request.event


class VmtraceSpanProcessor(SpanProcessor):
    """Add it to the tracer provider, before or after the exporting one. It exports nothing itself."""

    def __init__(self) -> None:
        if _join_outer_span not in on_begin:
            on_begin.append(_join_outer_span)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.kind is SpanKind.SERVER and is_recording() and not isinstance(span.end, _Ending):
            span.end = _Ending(span)  # type: ignore[method-assign]
