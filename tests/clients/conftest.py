"""Fixtures for the client tests."""

import pytest

from app.engine.status import webhook_sender
from tests.fakes.webhook_receiver import FakeWebhookReceiver
from tests.support.fake_services import PAGES
from tests.support.service import ThreadService


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    """A module-scoped service without an LLM, with the collection `notes`."""
    with ThreadService(tmp_path_factory.mktemp("shared")) as service:
        service.add_documents("notes", PAGES)
        yield service


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(webhook_sender, "POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(webhook_sender, "INITIAL_BACKOFF_SECONDS", 0.02)
    with FakeWebhookReceiver() as receiver:
        yield receiver
