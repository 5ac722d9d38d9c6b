"""Where the Python runtime spends its time, request by request."""

__version__ = "0.1.0"
