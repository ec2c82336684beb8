"""The schema of a webhook payload."""

from datetime import datetime
from typing import Literal

from app.schemas.base import BaseSchema
from app.schemas.status import RunState


class WebhookEvent(BaseSchema):
    id: str
    """The same as the `webhook-id` header, and the same in every attempt."""
    object: Literal["event"] = "event"
    type: Literal[
        "run.completed",
        "run.failed",
        "run.cancelled",
        "run.awaiting_input",
        "response.completed",
        "response.failed",
        "response.cancelled",
    ]
    """Runs that were started at `/v1/responses` have OpenAI's names."""
    timestamp: datetime
    created_at: int
    """`timestamp`, in seconds since 1970."""
    data: RunState
