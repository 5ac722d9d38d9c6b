"""One top-level event for each request to a WSGI application."""

from vmtrace.integrations.requests import Request, joins_open_request
from vmtrace.recorder._core import is_recording

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from vmtrace.integrations.requests import RouteOf

    Environ = dict[str, Any]
    StartResponse = Callable[..., Any]
    Application = Callable[..., Iterable[bytes]]

# So much fits a socket's buffer, so sending it does not wait for the client.
_SENT_AT_ONCE_BYTES = 64 << 10


class _Exchange(Request):
    __slots__ = ("start_server_response",)
    start_server_response: "StartResponse"

    def start_response(self, status: str, *rest: object, **named: object) -> object:
        write = self.start_server_response(status, *rest, **named)
        if status[:3].isdigit():
            self.status = int(status[:3])
        return write


class _Body:
    """The event ends when the server has taken the last chunk, or gives up."""

    __slots__ = ("_body", "_chunks", "_request")

    def __init__(self, body: "Any", request: Request) -> None:
        self._body = body
        self._request = request
        self._chunks: Iterator[bytes] | None = None

    def __iter__(self) -> "Iterator[bytes]":
        return self

    def __next__(self) -> bytes:
        try:
            if self._chunks is None:
                self._chunks = iter(self._body)
            return next(self._chunks)
        except BaseException as error:
            if not isinstance(error, StopIteration):
                self._request.fail()
            self._request.end()
            self._chunks = None  # A list can be read again.
            raise

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._request.end()

    def __getattr__(self, name: str) -> object:
        """Django's body is its response, whose attributes outer middleware may read."""
        return getattr(object.__getattribute__(self, "_body"), name)

    def __del__(self) -> None:
        self._request.end()  # Test clients, and careless middleware, never close a body.


class _SizedBody(_Body):
    """Servers work out the Content-Length of a body with one chunk."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self._body)


def _is_sent_at_once(chunks: object) -> bool:
    if not isinstance(chunks, (list, tuple)):
        return False
    try:
        return sum(map(len, chunks)) <= _SENT_AT_ONCE_BYTES
    except TypeError:
        return True  # It is for the server to complain.


def _end_on_close(file: "Any", request: Request) -> None:
    close = getattr(file, "close", None)

    def close_and_end() -> None:
        try:
            if close is not None:
                close()
        finally:
            request.end()

    try:
        file.close = close_and_end
    except AttributeError:
        request.end()  # A server's own type, written in C. It sends the file without Python.


def _follow_body(body: "Any", request: Request, file_wrapper: object) -> "Any":
    # Django's body is its response, which keeps the chunks in `_container` unless it streams.
    if _is_sent_at_once(request.chunks or getattr(body, "_container", body)):
        request.end()
    elif isinstance(body, file_wrapper) if isinstance(file_wrapper, type) else hasattr(body, "fileno"):
        _end_on_close(body, request)  # The server uses sendfile only if it gets its own wrapper back.
    else:
        return (_SizedBody if hasattr(body, "__len__") else _Body)(body, request)
    return body


def traced_call(
    call: "Application", route_of: "Callable[[Any], RouteOf | None] | None" = None
) -> "Application":
    """Wrap an application's `__call__`."""

    def __call__(self: object, environ: "Environ", start_response: "StartResponse") -> "Any":
        route = route_of and route_of(self)
        if not is_recording() or joins_open_request(environ, route):
            return call(self, environ, start_response)
        get = environ.get
        socket = get("gunicorn.socket") or get("werkzeug.socket")
        exchange = _Exchange(
            environ, get("REQUEST_METHOD"), get("HTTP_X_REQUEST_ID"), get("HTTP_TRACEPARENT"), socket
        )
        exchange.route_of = route
        exchange.start_server_response = start_response
        try:
            body = call(self, environ, exchange.start_response)
        except BaseException:
            exchange.status = 500  # Nothing has been sent yet, whatever `start_response` was told.
            exchange.end()
            raise
        return _follow_body(body, exchange, get("wsgi.file_wrapper"))

    return __call__


class VmtraceMiddleware:
    """Wraps a WSGI application. `route(environ)` gives a request's route template, once it is answered."""

    def __init__(self, app: "Application", route: "RouteOf | None" = None) -> None:
        self.app = app
        self.route = route

    def _call_app(self, environ: "Environ", start_response: "StartResponse") -> "Iterable[bytes]":
        return self.app(environ, start_response)

    __call__ = traced_call(_call_app, lambda self: self.route)
