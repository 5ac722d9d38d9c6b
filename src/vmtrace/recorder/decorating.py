"""`span` and `timer` as decorators. Each call gets a context manager of its own."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Region = Callable[[], AbstractContextManager[object]]


def _around_call(function: Callable[..., Any], region: Region) -> Callable[..., Any]:
    def wrapper(*args: object, **kwargs: object) -> object:
        with region():
            return function(*args, **kwargs)

    return wrapper


def _around_coroutine(function: Callable[..., Any], region: Region) -> Callable[..., Any]:
    async def wrapper(*args: object, **kwargs: object) -> object:
        with region():
            return await function(*args, **kwargs)

    return wrapper


def _around_generator(function: Callable[..., Any], region: Region) -> Callable[..., Any]:
    def wrapper(*args: object, **kwargs: object) -> Generator[object, object, object]:
        with region():
            return (yield from function(*args, **kwargs))

    return wrapper


def _around_async_generator(function: Callable[..., Any], region: Region) -> Callable[..., Any]:
    async def wrapper(*args: object, **kwargs: object) -> AsyncGenerator[object, object]:
        with region():
            generator = function(*args, **kwargs)
            step = generator.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = generator.asend((yield item))
                except GeneratorExit:
                    await generator.aclose()
                    raise
                except BaseException as error:
                    step = generator.athrow(error)

    return wrapper


def decorate(function: Function, region: Region) -> Function:
    if isinstance(function, staticmethod | classmethod):
        return cast("Function", type(function)(decorate(function.__func__, region)))
    around = _around_call
    if inspect.iscoroutinefunction(function):
        around = _around_coroutine
    elif inspect.isgeneratorfunction(function):
        around = _around_generator
    elif inspect.isasyncgenfunction(function):
        around = _around_async_generator
    return cast("Function", functools.wraps(function)(around(function, region)))
