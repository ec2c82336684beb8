"""Authenticates requests, and rejects those that a cross-origin web page could have sent."""

import ipaddress
from functools import lru_cache
from hashlib import sha256

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.error_handlers import build_problem_response
from app.config import LOCAL_OWNER

PROTECTED_PATH_PREFIXES = ("/v1", "/metrics", "/mcp")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def _is_loopback_host_header(host_header: bytes) -> bool:
    host = host_header.decode("latin-1")
    hostname, _, port = host.rpartition(":")
    return is_loopback(hostname if port.isdigit() else host)


class AuthMiddleware:
    """Sets `scope["owner"]` or sends an error response. It is pure ASGI, because it runs on every poll."""

    def __init__(self, app: ASGIApp, owners_by_secret: dict[str, str]) -> None:
        self._app = app
        # Secrets are looked up by hash, so that the lookup time reveals nothing about them.
        self._owners_by_hash = {
            sha256(secret.encode()).digest(): name for secret, name in owners_by_secret.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = self._authenticate_request(scope) if scope["type"] == "http" else None
        await (error_response or self._app)(scope, receive, send)

    def _authenticate_request(self, scope: Scope) -> Response | None:
        """Set `scope["owner"]` where the path requires one. Return an error response, or None to proceed."""
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            return build_problem_response(
                403, "foreign_origin", "Cross-origin requests are not allowed: Origin must match Host."
            )
        if not self._owners_by_hash:
            # With DNS rebinding, a page resolves its own host name to this machine and passes the origin
            # check.
            if not _is_loopback_host_header(host):
                return build_problem_response(
                    403,
                    "foreign_host",
                    "Host must be localhost or 127.0.0.1 unless CITEWELL_API_KEYS is set.",
                )
            scope["owner"] = LOCAL_OWNER
        elif scope["path"].startswith(PROTECTED_PATH_PREFIXES):
            scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
            scope["owner"] = (
                self._owners_by_hash.get(sha256(secret.strip()).digest())
                if scheme.lower() == b"bearer"
                else None
            )
            if not scope["owner"]:
                detail = "Send a valid key as the header `Authorization: Bearer SECRET`."
                return build_problem_response(
                    401, "unauthorized", detail, headers={"WWW-Authenticate": "Bearer"}
                )
        # PostgreSQL rejects NUL in any string. The HTTP parser already rejects it in headers.
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return build_problem_response(400, "bad_request", "The URL contains a NUL character.")
        return None
