"""Selection of the company data providers, and their common error handling."""

import traceback
from base64 import b64encode

import pytest

from app.config import Settings
from app.errors import CallFailed, InvalidInput
from app.providers.search_types import Query
from tests.fakes import company as fakes
from tests.fakes.server import FakeResponse

pytestmark = pytest.mark.anyio

SEARCH_PATHS = {
    "crunchbase": fakes.CRUNCHBASE_SEARCH_PATH,
    "hackernews": fakes.HACKERNEWS_SEARCH_PATH,
    "reddit": fakes.REDDIT_SEARCH_PATH,
    "x": fakes.X_SEARCH_PATH,
}
SECRETS = [fakes.CRUNCHBASE_KEY, fakes.X_KEY, fakes.REDDIT_KEY.partition(":")[2]]
BODY_WITH_SECRETS = " ".join(SECRETS)


@pytest.fixture
def server(start_server):
    posts = [{"text": "Tidemill is fictional."}]
    routes = (
        fakes.build_hackernews_routes(posts) | fakes.build_reddit_routes(posts) | fakes.build_x_routes(posts)
    )
    return start_server(routes | fakes.build_crunchbase_routes([{"name": "Tidemill"}]))


@pytest.fixture
def create_company_registry(create_registry, server):
    def build_registry(**overrides):
        return create_registry(
            **fakes.build_settings(server.url, *SEARCH_PATHS)
            | {"search_providers": list(SEARCH_PATHS)}
            | overrides
        )

    return build_registry


async def test_settings_select_company_providers(create_registry, create_company_registry):
    assert list(create_registry(search_providers=None).company_providers) == ["hackernews"]
    assert list(create_company_registry(search_providers=None).providers) == [
        "wikipedia",
        "crunchbase",
        "hackernews",
    ]
    assert create_company_registry(search_providers="none").providers == {}
    registry = create_company_registry(search_providers="X,wikipedia,reddit")
    assert (list(registry.research_providers), list(registry.company_providers)) == (
        ["wikipedia"],
        ["reddit", "x"],
    )
    assert registry.providers == registry.research_providers | registry.company_providers


async def test_all_providers_return_hits_from_one_server(create_company_registry):
    hit_lists = [
        await provider.run_search(Query("Tidemill"))
        for provider in create_company_registry().company_providers.values()
    ]
    assert list(map(len, hit_lists)) == [1, 1, 1, 1]


@pytest.mark.parametrize("setting", ["crunchbase_api_key", "reddit_api_key", "reddit_username", "x_api_key"])
async def test_error_names_missing_setting(create_company_registry, setting):
    with pytest.raises(InvalidInput, match=f"^CITEWELL_{setting.upper()} must be"):
        create_company_registry(**{setting: None})


@pytest.mark.parametrize("name", ["crunchbase", "reddit", "x"])
async def test_invalid_key_error_names_setting(create_company_registry, name):
    with pytest.raises(CallFailed, match=f"CITEWELL_{name.upper()}_API_KEY"):
        await (
            create_company_registry(**{f"{name}_api_key": "wrong:key"})
            .providers[name]
            .run_search(Query("Tidemill"))
        )


async def test_settings_list_every_secret(server):
    secrets = Settings(_env_file=None, **fakes.build_settings(server.url, *SEARCH_PATHS)).list_secrets()
    assert {*SECRETS, fakes.REDDIT_KEY, b64encode(fakes.REDDIT_KEY.encode()).decode()} <= set(secrets)


@pytest.mark.parametrize("name", SEARCH_PATHS)
@pytest.mark.parametrize(
    ("response", "code", "retryable"),
    [
        (FakeResponse(BODY_WITH_SECRETS, 400), "source_error", False),
        (FakeResponse(BODY_WITH_SECRETS, 403), "source_unauthorized", False),
        (FakeResponse(BODY_WITH_SECRETS, 429), "source_rate_limited", True),
        (FakeResponse(BODY_WITH_SECRETS, 503), "source_error", True),
        (FakeResponse(BODY_WITH_SECRETS), "source_bad_reply", False),
        (FakeResponse({}), "source_bad_reply", False),
    ],
)
async def test_failed_search_raises_without_leaking_secrets(
    create_company_registry, server, name, response, code, retryable
):
    server.routes[SEARCH_PATHS[name]] = response
    with pytest.raises(CallFailed) as exc_info:
        await create_company_registry().providers[name].run_search(Query("Tidemill"))
    assert (exc_info.value.code, exc_info.value.retryable) == (code, retryable)
    error_text = "".join(traceback.format_exception(exc_info.value))
    assert not any(secret in error_text for secret in SECRETS)
