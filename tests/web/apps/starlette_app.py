import planted
from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import FileResponse, PlainTextResponse, StreamingResponse
from starlette.routing import Mount, Route

from vmtrace.integrations.asgi import VmtraceMiddleware


async def work(request):
    return PlainTextResponse(await planted.work_on_loop(request.path_params["kind"]))


class Item(HTTPEndpoint):
    async def get(self, request):
        return PlainTextResponse("item")


async def stream(request):
    return StreamingResponse(planted.chunks_on_loop())


async def file(request):
    return FileResponse(planted.__file__)


async def fail(request):
    raise LookupError("planted failure")


async def pass_on(request, call_next):
    return await call_next(request)


def copying_scope(app):
    return lambda scope, receive, send: app(dict(scope), receive, send)


routes = [
    Route("/job/{kind}", work),
    Route("/items/{id}", Item),
    Route("/stream", stream),
    Route("/file", file),
    Route("/fail", fail),
    Mount("/shops/{shop}", VmtraceMiddleware(Starlette(routes=[Route("/items/{id}", Item)]))),
]
app = Starlette(
    routes=routes, middleware=[Middleware(copying_scope), Middleware(BaseHTTPMiddleware, pass_on)]
)
wrapped = VmtraceMiddleware(app)
