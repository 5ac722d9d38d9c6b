"""Each framework under its real instrumentation. Server spans go to spans.jsonl."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from vmtrace.integrations.otel import VmtraceSpanProcessor

exporter = ConsoleSpanExporter(
    out=open("spans.jsonl", "a"),  # noqa: SIM115
    formatter=lambda span: span.to_json(indent=None) + "\n" if span.kind is trace.SpanKind.SERVER else "",
)
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
provider.add_span_processor(VmtraceSpanProcessor())
trace.set_tracer_provider(provider)


def fastapi():
    from fastapi_app import app
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor

    FastAPIInstrumentor.instrument_app(app)
    return app


def outside():
    from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
    from starlette_app import app

    return OpenTelemetryMiddleware(app)


def flask():
    from flask_app import app
    from opentelemetry.instrumentation.flask import FlaskInstrumentor

    FlaskInstrumentor().instrument_app(app)
    return app


def django():
    from opentelemetry.instrumentation.django import DjangoInstrumentor

    DjangoInstrumentor().instrument()
    from django_app import asgi

    return asgi
