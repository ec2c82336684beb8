"""Delivers a signed event to a webhook receiver, following the Standard Webhooks specification."""

import asyncio
from datetime import UTC, datetime

from standardwebhooks import Webhook

from app.config import ENV_PREFIX, WebhookReceiver
from app.errors import CallFailed
from app.providers.http.client import HttpClient, TransportError
from app.providers.http.url import Url

ATTEMPT_TIMEOUT_SECONDS = 15
HTTP_GONE = 410


async def post_event(client: HttpClient, receiver: WebhookReceiver, event_id: str, body: bytes) -> None:
    """Sign `body` and POST it to `receiver` once. Raises `CallFailed` unless the status is 2xx.

    The error message omits the URL, whose path may be a secret.
    """
    sent_at = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": Webhook(receiver.secret).sign(event_id, sent_at, body),
    }
    try:
        async with (
            asyncio.timeout(ATTEMPT_TIMEOUT_SECONDS),
            client.send_request(Url.from_string(receiver.url), headers, body) as response,
        ):
            status, retry_after = response.status, response.retry_after
    except TimeoutError:
        raise _build_error(f"no response within {ATTEMPT_TIMEOUT_SECONDS} seconds") from None
    except TransportError as error:
        raise _build_error(error.cause) from None
    except ValueError:
        raise _build_error("the URL is invalid") from None
    except CallFailed:
        raise _build_error(
            f"the host has a private IP address and is not in {ENV_PREFIX}FETCH_ALLOW_HOSTS"
        ) from None
    if not 200 <= status < 300:
        raise _build_error(f"the receiver returned HTTP {status}", status != HTTP_GONE, retry_after)


def _build_error(cause: str, retryable: bool = True, retry_after: float | None = None) -> CallFailed:
    return CallFailed("webhook_failed", cause, retryable=retryable, retry_after=retry_after)
