"""Starlette and FastAPI. Routes name the request themselves, since middleware may copy the scope."""

from vmtrace.integrations.asgi import traced_call
from vmtrace.integrations.patching import wrap_method
from vmtrace.integrations.requests import current_request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from vmtrace.integrations.asgi import Application, Message, Receive, Send


def _naming_route(handle: "Application") -> "Application":
    def wrapper(self: "Any", scope: "Message", receive: "Receive", send: "Send") -> "Any":
        request = current_request()
        if request is not None:
            # Newer FastAPI shares a route among the routers that include it, and keeps each prefix apart.
            included = scope["fastapi"].get("effective_route_context") if "fastapi" in scope else None
            route = included if getattr(included, "original_route", None) is self else self
            request.route(getattr(route, "path", None) or self.path, self.endpoint)
        return handle(self, scope, receive, send)

    return wrapper


def _naming_mount(handle: "Application") -> "Application":
    def wrapper(self: "Any", scope: "Message", receive: "Receive", send: "Send") -> "Any":
        request = current_request()
        if request is not None:
            request.mount(self.path)
        return handle(self, scope, receive, send)

    return wrapper


def install(module: "ModuleType") -> None:
    if module.__name__ == "starlette.applications":
        wrap_method(module.Starlette, "__call__", traced_call)
    elif module.__name__ == "starlette.routing":
        wrap_method(module.Route, "handle", _naming_route)
        wrap_method(module.Mount, "handle", _naming_mount)
    else:
        wrap_method(module.APIRoute, "handle", _naming_route)
