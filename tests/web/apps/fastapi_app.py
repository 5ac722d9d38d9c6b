import contextlib

import planted
from fastapi import APIRouter, FastAPI
from fastapi.responses import FileResponse, PlainTextResponse, StreamingResponse

from vmtrace.integrations.asgi import VmtraceMiddleware


@contextlib.asynccontextmanager
async def lifespan(app):
    print("started", flush=True)
    yield
    print("stopped", flush=True)


app = FastAPI(lifespan=lifespan, default_response_class=PlainTextResponse)
threaded = FastAPI(default_response_class=PlainTextResponse)
items = APIRouter()


@app.get("/job/{kind}")
async def work(kind: str):
    return await planted.work_on_loop(kind)


@threaded.get("/job/{kind}")
def work_in_thread(kind: str):
    return planted.work(kind)


@items.get("/{id}")
def get(id: str):
    return "item"


@app.get("/stream")
def stream():
    return StreamingResponse(planted.chunks())


@app.get("/file")
def file():
    return FileResponse(planted.__file__)


@app.get("/fail")
def fail():
    raise LookupError("planted failure")


app.include_router(items, prefix="/items")
shop = FastAPI(default_response_class=PlainTextResponse)
shop.include_router(items, prefix="/items")
shop.add_middleware(VmtraceMiddleware)
app.mount("/shops/{shop}", shop)
