"""`citewell serve` and `citewell worker`."""

import asyncio
import gc
import logging
import signal
import socket

import uvicorn
from fastapi import FastAPI

from app.api.middleware.auth import is_loopback
from app.config import Settings
from app.errors import InvalidInput
from app.main import create_app

logger = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 10


class _Server(uvicorn.Server):
    """A Uvicorn server that ends long polls and event streams before it shuts down."""

    def __init__(self, app: FastAPI, access_log: bool) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=access_log,
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.services.status.release_watchers()
        await super().shutdown(sockets)


async def run_server(settings: Settings, host: str, port: int) -> None:
    if not settings.api_keys and not is_loopback(host):
        raise InvalidInput(
            "keys_needed", f"Serving on {host} needs CITEWELL_API_KEYS, such as team:A_LONG_SECRET."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise InvalidInput("cannot_listen", f"Cannot listen on {host}, port {port}: {reason}.") from None
    client_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    server_url = (
        f"http://{f'[{client_host}]' if ':' in client_host else client_host}:{listener.getsockname()[1]}"
    )

    app = create_app(settings, server_url=server_url)
    debug = settings.log_level == "DEBUG"
    logging.getLogger("uvicorn.access").setLevel("INFO" if debug else "WARNING")
    server = _Server(app, access_log=debug)
    # Uvicorn re-raises the signal after it stops. That must not terminate the process before it flushes.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))
    # The lifespan is entered here, so that a startup failure prints one line instead of a traceback.
    with listener:
        async with app.router.lifespan_context(app):
            logger.info("Citewell is serving at %s (API docs at %s/docs).", server_url, server_url)
            logger.info("Author: %s.", settings.model or "extractive, since CITEWELL_MODEL is not set")
            gc.freeze()  # Objects loaded so far are permanent, so garbage collection can skip them.
            await server.serve([listener])
            _restore_default_signal_handlers()


async def run_worker(settings: Settings) -> None:
    app, stop_event = create_app(settings), asyncio.Event()
    for signal_number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    async with app.router.lifespan_context(app):
        logger.info("Citewell is working on up to %d runs at once.", settings.max_running)
        await stop_event.wait()
        _restore_default_signal_handlers()


def _restore_default_signal_handlers() -> None:
    """Log the shutdown, and let a second signal terminate the process immediately."""
    logger.info("Stopping after in-flight calls are recorded.")
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_DFL)
