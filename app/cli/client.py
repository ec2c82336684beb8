"""The HTTP client of the commands.

It connects to the `--server` URL, else to the server that uses the data directory, else to an in-process
application.
"""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

import httpx
from pydantic import TypeAdapter, ValidationError

from app.cli.bootstrap import SERVER_KEY_VARIABLE, read_environment
from app.config import KEY_DESCRIPTION, Settings
from app.engine.coordination.data_directory import DataDirectory
from app.errors import CitewellError, InvalidInput, NotFound
from app.schemas.base import HttpUrlStr
lazy from app.cli.asgi_transport import StreamingAsgiTransport
lazy from app.main import create_app

# Parsing a large upload can take any time, but a running server accepts connections immediately.
TIMEOUT = httpx.Timeout(None, connect=10)


class ApiClient:
    """Sends API requests and raises error responses as `CitewellError`.

    `server_url` is None for an in-process application. `auth_hint` is appended to the message for a 401.
    """

    def __init__(self, http: httpx.AsyncClient, server_url: str | None, auth_hint: str) -> None:
        self.server_url = server_url
        self._http = http
        self._auth_hint = auth_hint
        self._has_responded = False

    async def send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._translate_transport_errors():
            response = await self._http.request(method, path, **options)
        self._raise_for_status(response)
        return response

    async def iter_ndjson_lines(self, method: str, path: str, **options: Any) -> AsyncIterator[str]:
        """Request an NDJSON response, and yield its lines as they arrive."""
        with self._translate_transport_errors():
            async with self._http.stream(
                method, path, headers={"Accept": "application/x-ndjson"}, **options
            ) as response:
                if not response.is_success:
                    await response.aread()
                self._raise_for_status(response)
                async for line in response.aiter_lines():
                    yield line

    @contextmanager
    def _translate_transport_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            reason = (
                "stopped responding. Its runs resume when it restarts."
                if self._has_responded
                else f"could not be reached: {str(error) or 'no response'}."
            )
            raise CitewellError("server_unreachable", f"The server at {self.server_url} {reason}") from None
        except UnicodeEncodeError:
            raise InvalidInput("invalid_request", "The command's arguments must be UTF-8 text.") from None

    def _raise_for_status(self, response: httpx.Response) -> None:
        self._has_responded = True
        if response.status_code == 401:
            raise InvalidInput(
                "unauthorized", f"The server at {self.server_url} needs a key. {self._auth_hint}"
            )
        if response.headers.get("Content-Type") == "application/problem+json":
            raise build_api_error(response.json())
        if not response.is_success and response.status_code != 304:
            raise self._build_wrong_server_error(response)

    async def verify_server(self) -> None:
        """Raise unless the server is Citewell. Otherwise a login page could be saved as a report."""
        response = await self.send_request("GET", "/healthz")
        if response.content != b'{"status":"ok"}':
            raise self._build_wrong_server_error(response)

    def _build_wrong_server_error(self, response: httpx.Response) -> CitewellError:
        message = f"The service at {self.server_url} (HTTP {response.status_code}) is not a Citewell server."
        return CitewellError("server_unreachable", message)


def build_api_error(problem: dict[str, Any]) -> CitewellError:
    error_types = {404: NotFound, 413: InvalidInput, 422: InvalidInput}
    api_error = error_types.get(problem["status"], CitewellError)(problem["code"], problem["detail"])
    api_error.extra_fields = problem
    return api_error


def open_client(settings: Settings, server_url: str | None) -> AbstractAsyncContextManager[ApiClient]:
    return _open_local_client(settings) if server_url is None else _open_remote_client(server_url)


def _build_auth_headers(secret: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {secret}"} if secret else {}


@asynccontextmanager
async def _open_remote_client(server_url: str) -> AsyncIterator[ApiClient]:
    """Connect to `server_url` with `CITEWELL_SERVER_KEY`. The local API keys are never sent to it."""
    try:
        server_url = TypeAdapter(HttpUrlStr).validate_python(server_url).rstrip("/")
    except ValidationError:
        message = "--server must be an http or https URL, with no user name or password."
        raise InvalidInput("invalid_request", message) from None
    secret = (read_environment().get(SERVER_KEY_VARIABLE) or "").strip()
    if not re.fullmatch("[!-~]*", secret):
        raise InvalidInput("invalid_setting", f"{SERVER_KEY_VARIABLE} must be {KEY_DESCRIPTION}.")
    # Loopback hosts bypass any proxy.
    is_loopback = httpx.URL(server_url).host in ("localhost", "127.0.0.1", "::1")
    async with httpx.AsyncClient(
        base_url=server_url, headers=_build_auth_headers(secret), timeout=TIMEOUT, trust_env=not is_loopback
    ) as http:
        client = ApiClient(http, server_url, f"Set {SERVER_KEY_VARIABLE} to one of its secrets.")
        await client.verify_server()
        yield client


@asynccontextmanager
async def _open_local_client(settings: Settings) -> AsyncIterator[ApiClient]:
    """Connect to the data directory's server or an in-process application, as the first API key's owner."""
    async with AsyncExitStack() as stack:
        transport = None
        server_url = DataDirectory(settings).get_server_url()
        if not server_url:
            app = create_app(settings, is_server=False)
            await stack.enter_async_context(app.router.lifespan_context(app))
            transport = StreamingAsgiTransport(app)
        http = httpx.AsyncClient(
            base_url=server_url or "http://localhost",
            transport=transport,
            headers=_build_auth_headers(next(iter(settings.get_owners_by_secret()), None)),
            timeout=TIMEOUT,
            trust_env=False,
        )
        auth_hint = "Put one of its keys first in CITEWELL_API_KEYS."
        yield ApiClient(await stack.enter_async_context(http), server_url, auth_hint)
