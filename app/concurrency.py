"""Helpers that keep the event loop responsive during CPU-bound work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import lru_cache

# The GIL runs one thread at a time. More threads would finish no sooner, and would starve the event loop.
_EXECUTOR = ThreadPoolExecutor(1, "compute")


async def run_cpu_bound[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on the shared CPU thread, with the caller's context variables.

    This is for the many short jobs of every run. A job that may block or take long needs its own thread.
    """
    context = copy_context()
    return await asyncio.wrap_future(_EXECUTOR.submit(lambda: context.run(function, *args, **kwargs)))


async def yield_to_event_loop() -> None:
    """Resume concurrent callers one at a time, so that the event loop serves requests between them.

    Otherwise the hundreds of steps that one commit unblocks would all run before the next poll is read.
    """
    async with _get_yield_lock(asyncio.get_running_loop()):
        await asyncio.sleep(0)


@lru_cache(maxsize=8)
def _get_yield_lock(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
