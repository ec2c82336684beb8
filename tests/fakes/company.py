"""Fake company data APIs. Each builder returns `FakeServer` routes that reject what the real API rejects.

Paths start with `/<provider>/`, so the routes of all providers can be merged with `|` on one server.

A post is {"text", "date"?, "title"?, "link"?}, with an ISO date and plain text. On Hacker News, a post
without a title is a comment, and "html" replaces "text" for markup.
"""

import html
import re
from base64 import b64encode
from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5

from tests.fakes.server import FakeResponse

CRUNCHBASE_KEY = "crunchbase-fake-key"
REDDIT_KEY = "fake-app:reddit-fake-secret"
X_KEY = "x-fake-key"
USERNAME = "fictional_poster"

CRUNCHBASE_SEARCH_PATH = "/crunchbase/autocompletes"
CRUNCHBASE_RECORD_PATH = "/crunchbase/entities/organizations/"
HACKERNEWS_SEARCH_PATH = "/hackernews/search"
REDDIT_TOKEN_PATH = "/reddit/api/v1/access_token"
REDDIT_SEARCH_PATH = "/reddit/search"
X_SEARCH_PATH = "/x/tweets/search/recent"

# The fields and cards that each license tier adds to the previous one.
LICENSE_TIERS = {
    "basic": "identifier short_description website_url location_identifiers",
    "firmographic": "founded_on operating_status categories num_employees_enum founders",
    "core": "last_funding_at last_funding_type last_funding_total num_funding_rounds investor_identifiers",
    "advanced": "funding_total raised_funding_rounds investors",
}


def build_settings(url, *names):
    """Return the `Settings` values for the providers `names` at `url`, except `search_providers`."""
    settings_by_provider = {
        "crunchbase": {"crunchbase_api_key": CRUNCHBASE_KEY},
        "hackernews": {},
        "reddit": {
            "reddit_api_key": REDDIT_KEY,
            "reddit_token_url": url + REDDIT_TOKEN_PATH,
            "reddit_username": "fictional_operator",
        },
        "x": {"x_api_key": X_KEY},
    }
    return {
        k: v
        for name in names
        for k, v in (settings_by_provider[name] | {f"{name}_base_url": f"{url}/{name}"}).items()
    }


def _drop_empty_fields(fields):
    return {name: value for name, value in fields.items() if value not in (None, [])}


def _build_identifier(kind, name, permalink=None):
    permalink = permalink or re.sub(r"\W+", "-", name.lower())
    uuid = str(uuid5(NAMESPACE_URL, f"{kind}/{permalink}"))
    return {"uuid": uuid, "entity_def_id": kind, "permalink": permalink, "value": name}


def _build_identifiers(kind, names):
    return [_build_identifier(kind, name) for name in dict.fromkeys(names)]


def _build_money(dollars):
    return None if dollars is None else {"value": dollars, "currency": "USD", "value_usd": dollars}


def _build_founder(founder):
    founder = {"name": founder} if isinstance(founder, str) else founder
    return {
        "identifier": _build_identifier("person", founder["name"]),
        "name": founder["name"],
        "primary_job_title": founder.get("title"),
        "description": founder.get("description"),
    }


def _build_round(funding_round):
    return {
        "identifier": _build_identifier(
            "funding_round", f"{funding_round.get('type')} {funding_round.get('date')}"
        ),
        "investment_type": funding_round.get("type"),
        "announced_on": funding_round.get("date"),
        "money_raised": _build_money(funding_round.get("amount")),
        "investor_identifiers": _build_identifiers("organization", funding_round.get("investors", ())),
        "lead_investor_identifiers": _build_identifiers("organization", funding_round.get("leads", ())),
        "post_money_valuation": _build_money(funding_round.get("valuation")),
    }


def _build_record(organization, permalink):
    rounds = organization.get("rounds", [])
    last_round = max(rounds, key=lambda item: item.get("date", ""), default={})
    founded = organization.get("founded")
    precision = {4: "year", 7: "month", 10: "day"}.get(len(founded or ""))
    fields = {
        "identifier": _build_identifier("organization", organization["name"], permalink),
        "short_description": organization.get("description"),
        "website_url": organization.get("website"),
        "founded_on": founded and {"value": f"{founded}-01-01"[:10], "precision": precision},
        "operating_status": organization.get("status"),
        "categories": _build_identifiers("category", organization.get("categories", ())),
        "location_identifiers": _build_identifiers("location", organization.get("location", ())),
        "num_employees_enum": organization.get("employees"),
        "last_funding_at": last_round.get("date"),
        "last_funding_type": last_round.get("type"),
        "last_funding_total": _build_money(last_round.get("amount")),
        "num_funding_rounds": len(rounds) or None,
        "investor_identifiers": _build_identifiers(
            "organization", [name for item in rounds for name in item.get("investors", ())]
        ),
        "funding_total": _build_money(sum(item.get("amount", 0) for item in rounds) or None),
        "founders": [_drop_empty_fields(_build_founder(item)) for item in organization.get("founders", ())],
        "raised_funding_rounds": [_drop_empty_fields(_build_round(item)) for item in rounds],
    }
    return _drop_empty_fields(fields | organization.get("fields", {}))


def build_crunchbase_routes(organizations, tier="advanced", *, unlicensed_status=403):
    """Return Crunchbase routes for the license `tier`. Each organization has a "name" and any of these keys:

    "website", "description", "founded" (2024, 2024-05 or 2024-05-03, as a string), "status", "categories",
    "location" (a list), "employees" (such as c_00011_00050), "founders" (names, or {"name", "title"?,
    "description"?}), "rounds" ({"type"?, "date"?, "amount"?, "investors"?, "leads"?, "valuation"?}, in
    dollars), and "fields", which are sent unchanged.
    """
    licensed_fields = " ".join(list(LICENSE_TIERS.values())[: list(LICENSE_TIERS).index(tier) + 1]).split()
    records = {}
    for organization in organizations:
        permalink = _build_identifier("organization", organization["name"])["permalink"]
        permalink += f"-{len(records) + 1}" if permalink in records else ""
        records[permalink] = _build_record(organization, permalink)

    def build_error(status, message):
        return FakeResponse([{"status": status, "code": "fake", "message": message}], status)

    def require_api_key(handler):
        def handle_authenticated(request):
            is_authorized = request.headers.get("X-cb-user-key") == CRUNCHBASE_KEY
            return handler(request) if is_authorized else build_error(401, "Unauthorized user_key")

        return handle_authenticated

    def handle_autocomplete(request):
        name, limit = request.query.get("query"), int(request.query.get("limit", 10))
        if not name or not 1 <= limit <= 25 or request.query.get("collection_ids") != "organizations":
            return FakeResponse({"value": "Bad request"}, 400)
        matches = [
            {field: record[field] for field in ("identifier", "short_description") if field in record}
            for record in records.values()
            if name.lower() in record["identifier"]["value"].lower()
        ]
        return {"entities": matches[:limit]}

    def build_record_handler(record):
        def handle_request(request):
            fields, cards = (re.findall(r"\w+", request.query.get(k, "")) for k in ("field_ids", "card_ids"))
            if not set(licensed_fields).issuperset(fields + cards):
                return build_error(unlicensed_status, "Insufficient permissions")
            properties = {field: record[field] for field in ["identifier", *fields] if field in record}
            card_data = {"cards": {card: record.get(card, [])[:100] for card in cards}} if cards else {}
            return {"properties": properties} | card_data

        return require_api_key(handle_request)

    return {CRUNCHBASE_SEARCH_PATH: require_api_key(handle_autocomplete)} | {
        CRUNCHBASE_RECORD_PATH + record["identifier"][name]: build_record_handler(record)
        for record in records.values()
        for name in ("uuid", "permalink")
    }


def _match_posts(posts, query, operators=""):
    """Return (number, post, timestamp) for each post that matches `query`.

    Returns None unless `query` is one quoted phrase followed by a match of `operators`. Each word matches as
    a prefix, as it may in a real API.
    """
    phrase = re.fullmatch(rf'"([^"\\]+)"{operators}', query)
    if not phrase or len(query) > 512:
        return None
    prefix_patterns = [rf"\b{word}" for word in re.findall(r"\w+", phrase[1].lower())]
    return [
        (number, post, datetime.fromisoformat(post.get("date", "2026-01-01")).replace(hour=23, tzinfo=UTC))
        for number, post in enumerate(posts, 1)
        if all(
            re.search(pattern, " ".join([USERNAME, *map(str, post.values())]).lower())
            for pattern in prefix_patterns
        )
    ]


def build_hackernews_routes(posts):
    def build_item(number, post, created_at):
        text = post.get("html") or html.escape(post.get("text", "")).replace("\n\n", "<p>")
        story = {"title": post.get("title"), "url": post.get("link"), "story_text": text or None}
        comment = {"title": None, "url": None, "comment_text": text, "story_title": "A fictional thread"}
        common_fields = {
            "objectID": str(number),
            "author": USERNAME,
            "created_at": f"{created_at:%Y-%m-%dT%H:%M:%SZ}",
        }
        return common_fields | (story if "title" in post else comment)

    def handle_request(request):
        params = request.query
        matches, limit = _match_posts(posts, params.get("query", "")), int(params.get("hitsPerPage", 20))
        bounds = [
            re.fullmatch(r"created_at_i([<>])(-?\d+)", bound)
            for bound in filter(None, params.get("numericFilters", "").split(","))
        ]
        if matches is None or not all(bounds) or params.get("tags") != "(story,comment)" or limit > 1000:
            return FakeResponse({"message": "Bad request", "status": 400}, 400)
        limits = {bound[1]: int(bound[2]) for bound in bounds}
        hits = [
            build_item(*match)
            for match in matches
            if limits.get(">", 0) < match[2].timestamp() < limits.get("<", 1e12)
        ]
        return {"hits": hits[:limit], "nbHits": len(hits), "nbPages": -(-len(hits) // limit)}

    return {HACKERNEWS_SEARCH_PATH: handle_request}


def build_reddit_routes(posts, *, valid_tokens=None, expires_in=86_400):
    """Return Reddit routes. Clearing the set `valid_tokens` revokes the issued tokens."""
    valid_tokens = set() if valid_tokens is None else valid_tokens
    issued_tokens = []

    def has_valid_user_agent(request):
        agents = request.headers.get_all("User-Agent", [])
        return len(agents) == 1 and re.fullmatch(r"[\w.]+:[\w.]+:\S+ \(by /u/[\w-]+\)", agents[0])

    def handle_token(request):
        if not has_valid_user_agent(request):
            return FakeResponse("Blocked", 403)
        if request.headers.get("Authorization") != f"Basic {b64encode(REDDIT_KEY.encode()).decode()}":
            return FakeResponse({"message": "Unauthorized", "error": 401}, 401)
        is_form = request.headers.get("Content-Type") == "application/x-www-form-urlencoded"
        if request.method != "POST" or not is_form or request.body != b"grant_type=client_credentials":
            return {"error": "unsupported_grant_type"}
        issued_tokens.append(f"fake-token-{len(issued_tokens)}")
        valid_tokens.add(issued_tokens[-1])
        return {"access_token": issued_tokens[-1], "token_type": "bearer", "expires_in": expires_in}

    def build_child(number, post, created_at, escape):
        permalink = f"/r/fictional/comments/{number}/post/"
        data = {
            "id": str(number),
            "author": USERNAME,
            "title": escape(post.get("title", "A fictional thread")),
            "selftext": escape(post.get("text", "")),
            "permalink": permalink,
            "url": post.get("link", f"https://www.reddit.com{permalink}"),
            "created_utc": created_at.timestamp(),
        }
        return {"kind": "t3", "data": data}

    def handle_search(request):
        if not has_valid_user_agent(request):
            return FakeResponse("Blocked", 403)
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in valid_tokens:
            return FakeResponse({"message": "Unauthorized", "error": 401}, 401)
        matches, limit = _match_posts(posts, request.query.get("q", "")), int(request.query.get("limit", 25))
        if matches is None or not 1 <= limit <= 100:
            return FakeResponse({"message": "Bad Request", "error": 400}, 400)
        escape = str if request.query.get("raw_json") == "1" else html.escape
        return {
            "data": {"after": None, "children": [build_child(*match, escape) for match in matches[:limit]]}
        }

    return {REDDIT_TOKEN_PATH: handle_token, REDDIT_SEARCH_PATH: handle_search}


def build_x_routes(posts, *, fields_name="tweet.fields"):
    """Return X routes. All posts are treated as within the last seven days, regardless of their date."""

    def build_error(status, title):
        return FakeResponse({"type": "about:blank", "title": title, "detail": title}, status)

    def build_item(number, post, created_at, fields):
        link = post.get("link")
        text = html.escape(post["text"], quote=False) + (" https://t.co/Ab1" if link else "")
        optional_fields = {
            f"note_{fields_name.removesuffix('.fields')}": {"text": text} if len(text) > 280 else None,
            "created_at": f"{created_at:%Y-%m-%dT%H:%M:%S.000Z}",
            "entities": link and {"urls": [{"url": "https://t.co/Ab1", "expanded_url": link}]},
        }
        return {"id": str(number), "text": text[:280]} | _drop_empty_fields(
            {name: optional_fields[name] for name in fields}
        )

    def handle_request(request):
        params = request.query
        if request.headers.get("Authorization") != f"Bearer {X_KEY}":
            return build_error(401, "Unauthorized")
        matches = _match_posts(posts, params.get("query", ""), "(?: -is:retweet)?")
        limit = int(params.get("max_results", 10))
        if (
            matches is None
            or not 10 <= limit <= 100
            or params.get("sort_order", "recency") not in ("recency", "relevancy")
            or set(params) - {"query", "max_results", "sort_order", "expansions", "user.fields", fields_name}
        ):
            return build_error(400, "Invalid Request")
        data = [build_item(*match, params.get(fields_name, "").split(",")) for match in matches[:limit]]
        return _drop_empty_fields({"data": data, "meta": {"result_count": len(data)}})

    return {X_SEARCH_PATH: handle_request}
