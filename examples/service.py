"""A FastAPI service whose one route is slow for a different reason each time.

    vmtrace run examples/service.py                      serves itself a few requests, then stops
    vmtrace run -- uvicorn examples.service:app          serves yours: GET /orders/1 to /orders/6

It needs `pip install fastapi uvicorn`.
"""

import asyncio
import gc
import socket
import time

import uvicorn
from fastapi import FastAPI

import vmtrace

app = FastAPI()
sessions = [{"cart": [number]} for number in range(400_000)]


def write_invoice():
    from xmlrpc.client import dumps

    return dumps(("invoice",))


def check_address():
    time.sleep(0.08)  # Stands for a client library that is not async.


def best_discount():
    best = 0
    for price in range(1_000_000):
        best = max(best, price % 97)
    return best


@app.get("/orders/{number}")
async def order(number: int):
    if number == 1:
        write_invoice()
    elif number == 2:
        check_address()
    elif number == 3:
        gc.collect()
    elif number == 4:
        best_discount()
    elif number == 5:
        with vmtrace.timer("db"):
            await asyncio.sleep(0.05)
    else:
        await asyncio.sleep(0.01)
    return {"order": number}


async def get(address, number):
    reader, writer = await asyncio.open_connection(*address)
    headers = f"Host: localhost\r\nX-Request-ID: order-{number}\r\nConnection: close"
    writer.write(f"GET /orders/{number} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    await reader.read()
    writer.close()


async def main():
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    for number in [*range(10, 30), 1, 3, 4, 5]:
        await get(address, number)
    await asyncio.gather(get(address, 6), get(address, 2))
    server.should_exit = True
    await serving


if __name__ == "__main__":
    asyncio.run(main())
