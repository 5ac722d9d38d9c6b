"""A request as a top-level event: its name, id and handler, whichever protocol brought it.

This runs for every request of a traced service, so it imports nothing and does little.
"""

from vmtrace.recorder._core import TopLevel, count_lost, current_event, queue_may_be_long, unrecorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    RouteOf = Callable[[Any], str | None]

NO_ROUTE = "(no route)"
MAX_ID_LENGTH = 200
_MAX_DECORATORS = 20
# A client chooses the method, so any other would let it write to the trace.
_METHODS = frozenset(
    "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY "  # noqa: SIM905
    "PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH".split()
)
_FUNCTION = type(lambda: None)

open_requests: "dict[TopLevel | None, Request]" = {}
on_begin: "list[Callable[[Request], None]]" = []


class Request:
    __slots__ = ("chunks", "event", "method", "on_end", "prefix", "route_of", "routed", "source", "status")

    def __init__(
        self,
        source: object,
        method: object,
        request_id: str | None,
        traceparent: str | None,
        connection: object,
    ) -> None:
        """`source` is the ASGI scope or the WSGI environ. `connection` is for `socket_of`."""
        self.source = source
        self.method = method if method in _METHODS else "OTHER"
        self.prefix = ""
        self.routed = False
        self.route_of: RouteOf | None = None
        self.status: int | None = None
        self.chunks: object = None
        """The whole body, if the framework has it ready."""
        self.on_end: tuple[Callable[[], None], ...] = ()
        self.event = event = TopLevel(f"{self.method} {NO_ROUTE}", "request")
        if request_id:
            event.describe(None, request_id[:MAX_ID_LENGTH])
        elif traceparent:
            event.describe(None, trace_id(traceparent))
        # A request that another makes in its own process may carry that one's connection.
        if queue_may_be_long() and connection is not None and current_event() is None:
            self._note_queueing(connection)
        open_requests[event] = self
        event.begin()
        for listener in on_begin:
            listener(self)

    @staticmethod
    def socket_of(connection: "Any") -> "Any":
        return connection

    def _note_queueing(self, connection: object) -> None:
        with unrecorded():
            try:
                socket = self.socket_of(connection).fileno()
            except Exception:
                return  # This server does not show its socket.
        if type(socket) is int:
            self.event.came_from(socket)

    def mount(self, prefix: str) -> None:
        """The request goes on to an application under `prefix`, which may have routes of its own."""
        if not self.routed:
            self.prefix += prefix
            self.event.describe(f"{self.method} {self.prefix}/{{path}}")

    def route(self, template: str, endpoint: object = None) -> None:
        if not self.routed:
            self.routed = True
            handler = code_of(endpoint, self.method)
            self.event.describe(f"{self.method} {self.prefix}{template}", None, None, handler)

    def fail(self) -> None:
        """The application raised. If it had not begun to answer, the server will."""
        self.status = self.status or 500

    def end(self) -> None:
        """Only the first call has an effect."""
        if open_requests.pop(self.event, None) is None:
            return
        if self.route_of is not None:
            self._ask_for_route(self.route_of)
        self.event.describe(None, None, self.status)
        self.event.end()
        self.source = self.chunks = None
        for callback in self.on_end:
            callback()

    def _ask_for_route(self, route_of: "RouteOf") -> None:
        try:
            if template := route_of(self.source):
                self.event.describe(f"{self.method} {self.prefix}{template}")
        except Exception:
            count_lost("route_names_whose_function_raised", 1)


def current_request() -> Request | None:
    return open_requests.get(current_event()) if open_requests else None


def joins_open_request(source: object, route_of: "RouteOf | None") -> bool:
    """Whether an outer layer has opened this request's event, as it has for a mounted application.

    A request that an endpoint makes to an application in its own process is a new one.
    """
    outer = open_requests.get(current_event())
    if outer is None or (outer.source is not source and (outer.routed or outer.status)):
        return False
    if route_of is not None:
        outer.route_of, outer.source = route_of, source
    return True


def trace_id(traceparent: str) -> str | None:
    """Anything but a valid W3C trace id is a header's text, which stays out of traces."""
    fields = traceparent.strip().split("-", 3)
    found = fields[1] if len(fields) == 4 else ""
    return found if len(found) == 32 and found.strip("0") and not found.strip("0123456789abcdef") else None


def code_of(endpoint: "Any", method: object = "") -> object:
    """The code that the user wrote, behind decorators, partials and class-based views. None if unknown."""
    if type(endpoint) is _FUNCTION and not endpoint.__dict__:
        return endpoint.__code__
    try:
        for _ in range(_MAX_DECORATORS):
            inner = _behind(endpoint, str(method).lower())
            if inner is None:
                break
            endpoint = inner
        return getattr(endpoint, "__code__", None) or getattr(endpoint.__call__, "__code__", None)
    except Exception:
        return None


def _behind(endpoint: object, method: str) -> object:
    if isinstance(endpoint, type):
        return getattr(endpoint, method, None) or getattr(endpoint, "dispatch_request", None)
    own = getattr(endpoint, "__dict__", {})
    if "cls" in own and method in own.get("actions", ()):  # A view set of Django REST framework.
        return getattr(own["cls"], own["actions"][method])
    return own.get("view_class") or own.get("__wrapped__") or getattr(endpoint, "func", None)
