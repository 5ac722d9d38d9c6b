"""Flask."""

from vmtrace.integrations.patching import wrap_method
from vmtrace.integrations.requests import current_request
from vmtrace.integrations.wsgi import traced_call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def install(module: "ModuleType") -> None:
    if not hasattr(module, "Flask"):
        return  # A module of the program's own.
    flask_request = module.request._get_current_object

    def naming_route(dispatch: "Callable[..., Any]") -> "Callable[..., Any]":
        def wrapper(self: "Any", *arguments: object, **named: object) -> "Any":
            request = current_request()
            if request is None or request.routed:
                return dispatch(self, *arguments, **named)
            rule = flask_request().url_rule
            if rule is not None:
                request.route(rule.rule, self.view_functions.get(rule.endpoint))
            response = dispatch(self, *arguments, **named)
            request.chunks = getattr(response, "response", None)
            return response

        return wrapper

    # The first takes in the middleware that is put around the second, which can also be served alone.
    wrap_method(module.Flask, "__call__", traced_call)
    wrap_method(module.Flask, "wsgi_app", traced_call)
    wrap_method(module.Flask, "full_dispatch_request", naming_route)
