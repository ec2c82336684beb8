"""An httpx transport for the in-process application that does not buffer responses."""

import asyncio
from collections.abc import AsyncIterator

import httpx
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class StreamingAsgiTransport(httpx.AsyncBaseTransport):
    """Yields a response body as the application sends it. `httpx.ASGITransport` waits for its end."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        messages: asyncio.Queue[Message | None] = asyncio.Queue()

        async def call_app(scope: Scope, receive: Receive, send: Send) -> None:
            async def forward_message(message: Message) -> None:
                messages.put_nowait(message)
                await send({**message, "body": b""})

            await self._app(scope, receive, forward_message)

        task = asyncio.create_task(httpx.ASGITransport(call_app).handle_async_request(request))
        task.add_done_callback(lambda _: messages.put_nowait(None))

        async def get_message() -> Message | None:
            try:
                return await messages.get()
            except asyncio.CancelledError:
                task.cancel()
                await asyncio.wait([task])
                raise

        async def iter_body() -> AsyncIterator[bytes]:
            while message := await get_message():
                yield message.get("body", b"")
            await task

        if not (start := await get_message()):
            return await task
        return httpx.Response(start["status"], headers=start.get("headers"), content=iter_body())
