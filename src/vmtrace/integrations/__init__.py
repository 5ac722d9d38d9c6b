"""Adapters for web frameworks, OpenTelemetry and pytest."""

# Once the module on the left is imported under a recording, the one on the right is imported too
# and its `install(module)` is called.
AUTOMATIC: dict[str, str] = {
    "starlette.applications": "vmtrace.integrations.starlette",
    "starlette.routing": "vmtrace.integrations.starlette",
    "fastapi.routing": "vmtrace.integrations.starlette",
    "flask": "vmtrace.integrations.flask",
    "django.core.handlers.base": "vmtrace.integrations.django",
    "django.core.handlers.wsgi": "vmtrace.integrations.django",
    "django.core.handlers.asgi": "vmtrace.integrations.django",
}
