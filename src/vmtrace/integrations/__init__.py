"""Adapters for web frameworks, OpenTelemetry, pytest and IPython."""

# Once the module on the left is imported under a recording, the one on the right is imported too
# and its `install(module)` is called.
AUTOMATIC: dict[str, str] = {}
