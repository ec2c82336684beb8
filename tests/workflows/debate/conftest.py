"""Fixtures for the debate tests."""

import pytest

from tests.support.fake_debate_services import DATA_ROOM, DECK, FakeDebateServices


@pytest.fixture
def fake_services():
    with FakeDebateServices() as services:
        yield services


@pytest.fixture
def start_debate_service(start_service):
    """Return a function that starts a service with two collections.

    `deck` contains only the pitch deck, and `room` the whole data room.
    """

    def start_with_documents(**settings):
        service = start_service(**settings)
        service.add_documents("deck", DECK)
        service.add_documents("room", DATA_ROOM)
        return service

    return start_with_documents


@pytest.fixture
def debate_service(start_debate_service, fake_services):
    return start_debate_service(**fake_services.settings)
