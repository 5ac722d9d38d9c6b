"""Django, under WSGI and ASGI."""

from vmtrace.integrations import asgi, wsgi
from vmtrace.integrations.patching import wrap_method
from vmtrace.integrations.requests import current_request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_MAX_TEMPLATES = 10_000
_templates: dict[str, str] = {}


def template_of(route: str) -> str:
    """Write the groups of a `re_path` as `path` would: `^a/(?P<id>[0-9]+)/$` becomes `/a/<id>/`."""
    parts = ["/"]
    depth = 0
    escaped = in_set = False
    for position, character in enumerate(route):
        if escaped:
            escaped = False
            if not (depth or in_set or character in "AZ"):
                parts.append("*" if character.isalnum() else character)
        elif character == "\\":
            escaped = True
        elif in_set:
            in_set = character != "]"
        elif character == "[":
            in_set = True
            parts.append("" if depth else "*")
        elif character == "(":
            if not depth:
                named = route.startswith("?P<", position + 1)
                parts.append(f"<{route[position + 4 :].partition('>')[0] if named else 'arg'}>")
            depth += 1
        elif depth:
            depth -= character == ")"
        elif character not in "^$?+":
            parts.append(character)
    return "".join(parts)


def _naming_route(resolve: "Callable[..., Any]") -> "Callable[..., Any]":
    def wrapper(self: object, request: object) -> "Any":
        match = resolve(self, request)
        ours = current_request()
        if ours is not None:
            route = match.route or ""
            template = _templates.get(route)
            if template is None:
                if len(_templates) >= _MAX_TEMPLATES:
                    _templates.clear()
                template = _templates[route] = template_of(route)
            ours.route(template, match.func)
        return match

    return wrapper


def install(module: "ModuleType") -> None:
    if module.__name__.endswith(".wsgi"):
        wrap_method(module.WSGIHandler, "__call__", wsgi.traced_call)
    elif module.__name__.endswith(".asgi"):
        wrap_method(module.ASGIHandler, "__call__", asgi.traced_call)
    else:
        wrap_method(module.BaseHandler, "resolve_request", _naming_route)
