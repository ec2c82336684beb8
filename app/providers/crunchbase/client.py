"""Crunchbase provider: searches organizations by name and fetches the fields that the license allows."""

from urllib.parse import quote

from app.providers.crunchbase.record import Identifier, OrganizationRecord, format_record
from app.providers.document import Document
from app.providers.search.base import ApiResponse, BaseSearchProvider, HttpStatusError
from app.providers.search.query_builder import sanitize_query
from app.providers.search_types import NO_FILTERS, Filters, Query, SearchHit

SITE_URL = "https://www.crunchbase.com"
MAX_QUERY_CHARACTERS = 200
MAX_RESULTS = 25

_MINIMAL_FIELDS = "identifier,short_description"
_BASIC_FIELDS = f"{_MINIMAL_FIELDS},website_url,location_identifiers"
_FIRMOGRAPHIC_FIELDS = f"{_BASIC_FIELDS},founded_on,operating_status,categories,num_employees_enum"
_CORE_FIELDS = (
    f"{_FIRMOGRAPHIC_FIELDS},last_funding_at,last_funding_type,last_funding_total,num_funding_rounds,"
    "investor_identifiers"
)
# Query parameters for each license tier, largest first. The fields of the Basic tier are not documented, so
# the last entry is a minimal fallback.
_PARAMS_BY_TIER = (
    {"field_ids": f"{_CORE_FIELDS},funding_total", "card_ids": "founders,raised_funding_rounds"},
    {"field_ids": _CORE_FIELDS, "card_ids": "founders"},
    {"field_ids": _FIRMOGRAPHIC_FIELDS, "card_ids": "founders"},
    {"field_ids": _BASIC_FIELDS},
    {"field_ids": _MINIMAL_FIELDS},
)
# The status for an unlicensed field is not documented either. An invalid key fails at every tier.
_UNLICENSED_STATUSES = (400, 401, 403)


class _Entity(ApiResponse):
    identifier: Identifier
    short_description: str | None = None


class _AutocompleteResponse(ApiResponse):
    entities: list[_Entity]


class CrunchbaseProvider(BaseSearchProvider):
    """Searches organizations and converts their records to documents."""

    name = "crunchbase"
    display_name = "Crunchbase"
    default_base_url = "https://api.crunchbase.com/v4/data"
    requires_api_key = True
    rate_limit = (50, 20)  # a burst of 50, then 150 a minute: within the limit of 200

    _tier = 0  # index in `_PARAMS_BY_TIER` of the largest tier not known to be unlicensed

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        name = sanitize_query(query.text, MAX_QUERY_CHARACTERS)
        if not name or not query.filters.allows_url(SITE_URL):
            return []
        params = {"query": name, "collection_ids": "organizations", "limit": min(query.limit, MAX_RESULTS)}
        data = await self.call_api("/autocompletes", params, headers=self._auth_headers)
        return [_build_hit(entity) for entity in self.parse_response(_AutocompleteResponse, data).entities]

    async def fetch_document(self, hit: SearchHit, filters: Filters = NO_FILTERS) -> Document:
        if not hit.ref:
            raise self.build_error("page_unreadable", "can look up only an organisation that it has found.")
        record = self.parse_response(OrganizationRecord, await self._fetch_record(hit.ref))
        name = record.properties.identifier.value or hit.title
        if not (text := format_record(name, record)):
            raise self.build_error("page_unreadable", "has nothing but a name for this organisation.")
        return Document(text, hit.title or name)

    def get_document_cache_key(self, hit: SearchHit) -> str | None:
        return hit.ref

    @property
    def _auth_headers(self) -> dict[str, str]:
        return {"X-cb-user-key": str(self.api_key)}

    async def _fetch_record(self, uuid: str) -> bytes:
        """Return the record of organization `uuid`, falling back to smaller tiers until one is accepted."""
        path, tier = f"/entities/organizations/{_quote_path_segment(uuid)}", self._tier
        while True:
            try:
                data = await self.call_api(path, _PARAMS_BY_TIER[tier], headers=self._auth_headers)
            except HttpStatusError as error:
                if error.status == 404:
                    raise self.build_error("page_unreadable", "has no record of this organisation.") from None
                tier += 1
                if error.status not in _UNLICENSED_STATUSES or tier == len(_PARAMS_BY_TIER):
                    raise
            else:
                self._tier = tier
                return data


def _quote_path_segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _build_hit(entity: _Entity) -> SearchHit:
    identifier = entity.identifier
    url = f"{SITE_URL}/organization/{_quote_path_segment(identifier.permalink or identifier.uuid)}"
    return SearchHit(
        url,
        identifier.value or identifier.permalink or "",
        entity.short_description or "",
        ref=identifier.uuid,
    )
