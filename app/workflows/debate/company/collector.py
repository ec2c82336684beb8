"""Collects company evidence from uploaded documents, the company's site and external searches."""

import asyncio
import re
from collections.abc import Sequence
from itertools import filterfalse

from app.engine.calls.search_results import SearchResult
from app.engine.context import Context
from app.engine.indexes.pages import RetrievalScope
from app.evidence.chunking.splitter import split_passages
from app.evidence.conflicts.numeric_statements import iter_statement_spans
from app.evidence.numeric import parse_numbers
from app.evidence.passage import Passage
from app.evidence.selection.context_packing import interleave_rankings
from app.evidence.text.block_parser import parse_blocks
from app.evidence.text.tokenizer import count_words, tokenize_text
from app.providers.search_types import Query
from app.schemas.debate import Channel
from app.schemas.requests import DebateRequest
from app.schemas.results import Source
from app.workflows.common.source_fetcher import SourceFetcher
from app.workflows.debate.company import queries
from app.workflows.debate.company.domains import contains_name, is_first_party_page
from app.workflows.debate.company.entity_resolution import CompanyIdentity, identify_company
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.company.topics import PRODUCT, SENTIMENT, TOPICS, Topic, classify_passage

MAX_DOCUMENTS = 30
MAX_PASSAGES_PER_SOURCE = 400
MAX_PASSAGES_PER_TOPIC = 40
MARKET_PASSAGES_PER_QUERY = 12
MAX_LINKS_PER_PAGE_TYPE = 2
MIN_STATEMENT_WORDS = 4
# Pages to fetch from the company's site. Each pattern matches a link to the page, and its key is the path to
# try if no link matches.
COMPANY_PAGE_PATTERNS = {
    "team": re.compile(r"\b(team|founders?|people|leadership)\b", re.IGNORECASE),
    "about": re.compile(r"\b(about|company|story)\b", re.IGNORECASE),
    "pricing": re.compile(r"\b(pricing|prices?|plans)\b", re.IGNORECASE),
}
_DECK_NAME_PATTERN = re.compile(r"deck(?![a-z])|(?<![a-z])pitch(?![a-z])", re.IGNORECASE)
_CATEGORY_PATTERN = re.compile(r" works in ([^,.\n]{2,60}?)(?:[,.\n]| and )")


class EvidenceCollector:
    """Builds the `CompanyEvidence` for one debate request."""

    def __init__(self, context: Context, request: DebateRequest, fetcher: SourceFetcher) -> None:
        self._context = context
        self._request = request
        self._fetcher = fetcher
        self._texts: dict[str, str] = {}
        self._post_urls: set[str] = set()

    async def collect_evidence(self) -> CompanyEvidence:
        context, request = self._context, self._request
        await context.start_phase("identify", 0)
        uploads = await self._load_uploads()
        document_text = "\n".join(self._texts[source.id] for source in uploads)
        identity = await identify_company(context, request, self._fetcher, document_text)

        await context.start_phase("gather", 0)
        website = identity.company.website
        company_pages = (
            await self._fetch_company_pages(identity, website)
            if website and (request.web or request.website)
            else []
        )
        requested_pages = [page.source for page in await self._fetcher.fetch_urls(request.urls)]
        records = [identity.company.record] if identity.company.record else []
        primary_sources = await self._load_texts([*uploads, *company_pages, *requested_pages, *records])
        identity.extend_profile(self._texts[page.id] for page in company_pages if page in primary_sources)
        # A URL from the user may be a private link to the deck, so its text is confidential.
        public_texts = [
            self._texts[source.id] for source in [*records, *company_pages] if source in primary_sources
        ]
        confidential_texts = [
            self._texts[source.id]
            for source in [*uploads, *requested_pages]
            if source in primary_sources and self._is_self_reported(identity, source)
        ]
        await asyncio.to_thread(identity.add_founders_and_sites, public_texts, confidential_texts)
        # The sector is sent in search queries, so it is never taken from the user's documents.
        category_match = _CATEGORY_PATTERN.search(self._texts[records[0].id]) if records else None
        sector = request.sector or (category_match[1] if category_match else None)

        relevant_pages, market_pages, channels = await self._search_web(identity, sector)
        await context.update_progress(searches=self._fetcher.search_count, sources=len(context.sources))
        return await self._build_evidence(
            identity, sector, primary_sources, relevant_pages, market_pages, channels
        )

    async def _load_texts(self, sources: Sequence[Source]) -> list[Source]:
        """Load the texts of `sources`, and return the sources without duplicate content."""
        first_by_hash = {source.content_hash: source for source in reversed(sources)}
        unique_sources = [source for source in sources if first_by_hash[source.content_hash] is source]
        self._texts |= zip(
            [source.id for source in unique_sources],
            await self._context.retriever.load_texts(unique_sources),
            strict=True,
        )
        return unique_sources

    async def _load_uploads(self) -> list[Source]:
        """Load up to `MAX_DOCUMENTS` documents from the request's collections, the pitch deck first.

        Larger collections are reduced to the deck and the documents most relevant to the topics.
        """
        collections, retriever = self._request.collections, self._context.retriever
        if not collections:
            return []
        sources, is_complete = await retriever.list_documents(
            collections, MAX_DOCUMENTS, ["deck", "pitch", ".pptx"]
        )
        if not is_complete:
            questions = [self._request.company, *(topic.keywords for topic in TOPICS)]
            rankings = await retriever.retrieve_passages(questions, [RetrievalScope(collections)], 50)
            best_passages = interleave_rankings(
                [hit.passage for hit in ranking.hits] for ranking in rankings.values()
            )
            ids = [*(passage.source_id for passage in best_passages), *(source.id for source in sources)]
            sources = [self._context.sources[id_] for id_ in dict.fromkeys(ids)]
        sources = sorted(sources, key=lambda source: (not _is_deck(source), not _is_presentation(source)))
        return await self._load_texts(sources[:MAX_DOCUMENTS])

    async def _fetch_company_pages(self, identity: CompanyIdentity, website: str) -> list[Source]:
        """Fetch the home page of `website` and its team, about and pricing pages."""
        if not (home_pages := await self._fetcher.fetch_urls([website], with_links=True)):
            return []
        (home_page,) = home_pages
        if home_page.links:
            identity.add_site_if_moved(website, home_page.links[0][0])
        linked_urls, guessed_urls = [], []
        for path, pattern in COMPANY_PAGE_PATTERNS.items():
            links = [
                url
                for url, label in home_page.links
                if identity.owns_url(url) and pattern.search(f"{label} {url.rstrip('/').rpartition('/')[2]}")
            ]
            linked_urls += sorted(links, key=len)[:MAX_LINKS_PER_PAGE_TYPE]
            guessed_urls += [] if links else [re.sub(r"(?<!/)/([^/]*\.\w+)?$", "", website) + f"/{path}"]
        pages = await self._fetcher.fetch_urls(linked_urls, guessed_urls=guessed_urls)
        return [home_page.source, *(page.source for page in pages)]

    async def _search_web(
        self, identity: CompanyIdentity, sector: str | None
    ) -> tuple[list[Source], list[Source], dict[str, Channel]]:
        """Return the pages about the company, the pages about its sector, and the mentions per channel."""
        context, name = self._context, identity.name
        web_providers = [
            provider for provider in context.search_providers if context.web.is_general_web(provider)
        ]
        social_providers = [
            provider for provider in context.search_providers if provider in queries.SOCIAL_PROVIDERS
        ]
        domain = identity.company.site.domain if identity.company.site else None
        news_query = queries.build_news_query(name, domain)
        sector_queries = (
            queries.build_sector_queries(sector, context.created_at.year)
            if sector
            else [queries.build_competitor_query(name, domain)]
        )
        providers_by_query: dict[Query, Sequence[str]] = {queries.build_social_query(name): social_providers}
        providers_by_query |= dict.fromkeys(
            [news_query, *queries.build_company_queries(name, domain, identity.founders), *sector_queries],
            web_providers,
        )
        results = dict(
            zip(providers_by_query, await self._fetcher.run_searches(providers_by_query), strict=True)
        )

        candidate_results = [
            item
            for hits in [identity.search_results, *results.values()]
            for item in hits
            if not _is_on_same_name_site(identity, item)
        ]
        pages = await self._load_texts(await self._fetcher.fetch_results(candidate_results))
        relevant_pages = await asyncio.to_thread(
            identity.filter_relevant_pages, [(p, self._texts[p.id]) for p in pages]
        )
        sector_urls = {item.hit.url for query in sector_queries for item in results[query]}
        market_pages = [
            page
            for page in pages
            if page.url in sector_urls
            and not identity.owns_url(page.url)
            and (page in relevant_pages or not identity.is_mentioned_in(self._texts[page.id]))
        ]

        def build_channel(hits: Sequence[SearchResult], providers: Sequence[str], query: Query) -> Channel:
            failed_providers = {
                search.provider for search in self._fetcher.failed_searches if search.query == query.text
            }
            if not set(providers) - failed_providers:
                return Channel(mentions=None)
            urls = {item.hit.url for item in hits if item.provider in providers}
            independent_pages = [
                page
                for page in relevant_pages
                if page.url in urls and not self._is_self_reported(identity, page)
            ]
            dates = sorted(page.published_at for page in independent_pages if page.published_at)
            return Channel(
                mentions=len(independent_pages), first=min(dates, default=None), last=max(dates, default=None)
            )

        social_query = queries.build_social_query(name)
        channels = {"news": build_channel(results[news_query], web_providers, news_query)}
        channels |= {
            item: build_channel(
                results[social_query], [p for p in social_providers if p == item], social_query
            )
            for item in queries.SOCIAL_PROVIDERS
        }
        self._post_urls = {item.hit.url for item in results[social_query]}
        return relevant_pages, market_pages, channels

    def _is_self_reported(self, identity: CompanyIdentity, source: Source) -> bool:
        """Return whether `source` is first-party.

        An upload is first-party unless it has a third-party URL and is not a deck.
        """
        if not source.url or identity.owns_url(source.url):
            return True
        if source.document_id and (_is_deck(source) or _is_presentation(source)):
            return True
        return is_first_party_page(source.url, identity.name, self._texts.get(source.id, ""))

    async def _build_evidence(
        self,
        identity: CompanyIdentity,
        sector: str | None,
        primary_sources: list[Source],
        relevant_pages: list[Source],
        market_pages: list[Source],
        channels: dict[str, Channel],
    ) -> CompanyEvidence:
        sources = await self._load_texts([*primary_sources, *relevant_pages])
        self_reported_ids = frozenset(
            source.id for source in sources if self._is_self_reported(identity, source)
        )
        passages = await asyncio.to_thread(
            lambda: {source.id: self._split_source(source) for source in sources}
        )
        company_uploads = [
            source for source in sources if source.document_id and source.id in self_reported_ids
        ]
        decks = (
            list(filter(_is_deck, company_uploads))
            or list(filterfalse(_is_spreadsheet, company_uploads))
            or company_uploads
        )
        headlines = await asyncio.to_thread(
            lambda: {deck.id: self._extract_headlines(deck, bool(passages[deck.id])) for deck in decks}
        )
        passages_by_source = {
            source.id: [*passages[source.id], *headlines.get(source.id, [])] for source in sources
        }
        passages_by_topic = await asyncio.to_thread(
            self._group_by_topic, identity, sources, primary_sources, self_reported_ids, passages_by_source
        )

        return CompanyEvidence(
            name=identity.name,
            website=identity.company.website,
            sector=sector,
            founders=identity.founders,
            passages_by_topic=passages_by_topic,
            market_passages=await self._retrieve_market_passages(sector or identity.name, market_pages),
            deck_passages=[
                passage for source in decks for passage in passages[source.id] or headlines[source.id]
            ],
            deck_texts=[(source, self._texts[source.id]) for source in decks],
            self_reported_ids=self_reported_ids,
            channels=channels,
        )

    def _group_by_topic(
        self,
        identity: CompanyIdentity,
        sources: list[Source],
        primary_sources: list[Source],
        self_reported_ids: frozenset[str],
        passages: dict[str, list[Passage]],
    ) -> dict[Topic, list[Passage]]:
        passages_by_topic: dict[Topic, list[list[Passage]]] = {topic: [] for topic in TOPICS}
        for source in sources:
            is_post = source.url in self._post_urls
            default_topic = (
                PRODUCT if source.id in self_reported_ids or source is identity.company.record else SENTIMENT
            )
            source_groups: dict[Topic, list[Passage]] = {}
            for passage in passages[source.id]:
                # From a page about several companies, keep only the passages that mention this one.
                full_text = f"{passage.title}\n{passage.section or ''}\n{passage.text}"
                if (
                    source in primary_sources
                    or source.id in self_reported_ids
                    or is_post
                    or identity.is_mentioned_in(full_text)
                    or any(contains_name(full_text, founder) for founder in identity.founders)
                ):
                    source_groups.setdefault(
                        SENTIMENT if is_post else classify_passage(passage, default_topic), []
                    ).append(passage)
            for topic, source_passages in source_groups.items():
                passages_by_topic[topic].append(
                    sorted(source_passages, key=lambda passage: -topic.score_passage(passage))
                )
        return {
            topic: _deduplicate_passages(interleave_rankings(groups))
            for topic, groups in passages_by_topic.items()
        }

    def _split_source(self, source: Source) -> list[Passage]:
        passages = split_passages(source.id, self._texts[source.id], source.title, source.pages is not None)
        return passages[:MAX_PASSAGES_PER_SOURCE]

    def _extract_headlines(self, deck: Source, has_body: bool) -> list[Passage]:
        """Return the headings of `deck` that state something or contain a number, as passages.

        A slide's main statement is often its title, which regular passages exclude.
        """
        text, headlines = self._texts[deck.id], []
        for block in [block for block in parse_blocks(text) if block.kind == "heading"][
            :MAX_PASSAGES_PER_SOURCE
        ]:
            page = text.count("\f", 0, block.start) + 1 if deck.pages is not None else None
            heading = Passage(
                deck.id, block.start, block.end, text[block.start : block.end], deck.title, None, page
            )
            for start, end in iter_statement_spans(heading.text):
                line = heading.slice_text(start, end)
                is_cover = has_body and block.start == 0
                is_statement = count_words(line.text) >= (MIN_STATEMENT_WORDS if has_body else 2)
                if (is_statement and not is_cover) or parse_numbers(line.text):
                    headlines.append(line)
        return headlines

    async def _retrieve_market_passages(self, subject: str, pages: list[Source]) -> list[Passage]:
        if not pages:
            return []
        scope = RetrievalScope()
        scope.add_pages(pages)
        questions = [
            f"{subject} competitors startups companies",
            f"{subject} market size growth trend",
            f"{subject} raised valuation revenue",
        ]
        rankings = await self._context.retriever.retrieve_passages(
            questions, [scope], MARKET_PASSAGES_PER_QUERY
        )
        return interleave_rankings([hit.passage for hit in ranking.hits] for ranking in rankings.values())


def _is_deck(source: Source) -> bool:
    return bool(_DECK_NAME_PATTERN.search(source.title) or _DECK_NAME_PATTERN.search(source.filename or ""))


def _is_presentation(source: Source) -> bool:
    return (source.filename or source.title).lower().endswith(".pptx")


def _is_spreadsheet(source: Source) -> bool:
    return (source.filename or source.title).lower().endswith((".xlsx", ".csv", ".tsv"))


def _is_on_same_name_site(identity: CompanyIdentity, result: SearchResult) -> bool:
    return any(
        other.site and other.site.contains_url(result.hit.url) for other in identity.same_name_entities
    )


def _deduplicate_passages(passages: list[Passage]) -> list[Passage]:
    """Return up to `MAX_PASSAGES_PER_TOPIC` passages, omitting those that repeat an earlier one's terms."""
    first_by_terms = {
        tuple(tokenize_text(passage.text)): passage
        for passage in reversed(passages[: 3 * MAX_PASSAGES_PER_TOPIC])
    }
    unique_passages = set(first_by_terms.values())
    return [passage for passage in passages if passage in unique_passages][:MAX_PASSAGES_PER_TOPIC]
