"""Accessors for the request's owner and services. They are plain functions, because FastAPI's dependency
injection would slow every poll.
"""

from typing import Annotated

from fastapi import Header, Request

from app.services.container import Services

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="Repeating a request with the same key and body returns the existing run.",
    ),
]


def get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def get_owner(request: Request) -> str:
    """Return the name of the authenticated owner, as set by `AuthMiddleware`."""
    owner: str = request.scope["owner"]
    return owner
