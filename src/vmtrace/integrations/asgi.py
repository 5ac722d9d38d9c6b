"""One top-level event for each HTTP request to an ASGI application."""

from vmtrace.integrations.requests import Request, joins_open_request
from vmtrace.recorder._core import is_recording

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, MutableMapping
    from typing import Any

    from vmtrace.integrations.requests import RouteOf

    Message = MutableMapping[str, Any]
    Receive = Callable[[], Awaitable[Any]]
    Send = Callable[[Any], Awaitable[None]]
    Application = Callable[..., Awaitable[None]]

_BODIES = frozenset(["http.response.body", "http.response.zerocopysend", "http.response.pathsend"])


class _Exchange(Request):
    __slots__ = ("has_trailers", "send_to_server")
    has_trailers: bool
    send_to_server: "Send"

    @staticmethod
    def socket_of(receive: "Any") -> "Any":
        return receive.__self__.transport.get_extra_info("socket")  # As uvicorn has it.

    async def send(self, message: "Message") -> None:
        """The event ends with the last byte. Background tasks run later, and delay no client."""
        await self.send_to_server(message)
        kind = message.get("type")
        if kind == "http.response.start":
            self.status = message.get("status")
            self.has_trailers = message.get("trailers", False)
        elif kind in _BODIES:
            if not (self.has_trailers or message.get("more_body")):
                self.end()
        elif kind == "http.response.trailers" and not message.get("more_trailers"):
            self.end()


def _begin(
    scope: "Message", receive: "Receive", send: "Send", route_of: "RouteOf | None"
) -> _Exchange | None:
    if not is_recording() or scope.get("type") != "http" or joins_open_request(scope, route_of):
        return None
    request_id = traceparent = None
    headers = scope.get("headers")
    if isinstance(headers, (list, tuple)):  # Reading any other iterable might use it up.
        for name, value in headers:
            if name == b"x-request-id":
                request_id = value.decode("latin-1")
            elif name == b"traceparent":
                traceparent = value.decode("latin-1")
    exchange = _Exchange(scope, scope.get("method"), request_id, traceparent, receive)
    exchange.route_of = route_of
    exchange.has_trailers = False
    exchange.send_to_server = send
    return exchange


def traced_call(
    call: "Application", route_of: "Callable[[Any], RouteOf | None] | None" = None
) -> "Application":
    """Wrap an application's `__call__`. Servers tell ASGI 3 from ASGI 2 by its being a coroutine function."""

    async def __call__(self: object, scope: "Message", receive: "Receive", send: "Send") -> None:
        exchange = _begin(scope, receive, send, route_of and route_of(self))
        if exchange is None:
            return await call(self, scope, receive, send)
        try:
            return await call(self, scope, receive, exchange.send)
        except Exception:
            exchange.fail()
            raise
        finally:
            exchange.end()

    return __call__


class VmtraceMiddleware:
    """Wraps an ASGI 3 application. `route(scope)` gives a request's route template, once it is answered."""

    def __init__(self, app: "Application", route: "RouteOf | None" = None) -> None:
        self.app = app
        self.route = route

    def _call_app(self, scope: "Message", receive: "Receive", send: "Send") -> "Awaitable[None]":
        return self.app(scope, receive, send)

    __call__ = traced_call(_call_app, lambda self: self.route)
