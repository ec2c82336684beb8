"""Determines which company a request refers to, and separates its pages from those of same-name entities."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from app.engine.calls.search_results import SearchResult
from app.engine.context import Context
from app.errors import CitewellError
from app.providers.search_types import Query
from app.schemas.requests import DebateRequest
from app.schemas.results import Source
from app.schemas.status import InputRequest, Option
from app.workflows.common.source_fetcher import SourceFetcher
from app.workflows.debate.company.disambiguation import (
    MAX_PROFILE_CHARACTERS,
    CompanyProfile,
    extract_discriminative_terms,
    extract_industry_terms,
)
from app.workflows.debate.company.domains import (
    DOMAIN_PATTERN,
    NameMatch,
    Site,
    contains_capitalized_name,
    contains_name,
    find_claimed_sites,
    find_matching_sites,
    normalize_name,
    strip_legal_suffix,
)
from app.workflows.debate.company.founders import extract_founder_names
from app.workflows.debate.company.queries import build_identity_query

MAX_RECORDS = 4
PROFILE_CHARACTERS_PER_PAGE = 1500

_WEBSITE_LINE_PATTERN = re.compile(r"^Website: (\S+)$", re.MULTILINE)


@dataclass(slots=True)
class CompanyCandidate:
    """A company with the requested name, found through its own site, Crunchbase or an article."""

    website: str | None
    site: Site | None
    title: str = ""
    description: str = ""
    text: str = ""
    record: Source | None = None


@dataclass(slots=True)
class CompanyIdentity:
    """The resolved company, with its sites, its founders and the entities that share its name."""

    name: str
    company: CompanyCandidate
    same_name_entities: list[CompanyCandidate]
    search_results: list[SearchResult]
    founders: list[str] = field(default_factory=list)
    other_sites: list[Site] = field(default_factory=list)

    def owns_url(self, url: str | None) -> bool:
        return any(site.contains_url(url) for site in [self.company.site, *self.other_sites] if site)

    def add_site_if_moved(self, website: str, link_url: str) -> None:
        """Add the site of `link_url`, a same-origin link of the home page, if `website` redirected there."""
        if not Site.from_url(website).contains_url(link_url):
            self.other_sites.append(Site.from_company_url(link_url, self.name))

    def extend_profile(self, page_texts: Iterable[str]) -> None:
        """Prepend the start of each of the company's own pages to the text that identifies it."""
        excerpts = [text[:PROFILE_CHARACTERS_PER_PAGE] for text in page_texts]
        self.company.text = "\n".join([*excerpts, self.company.text])

    def add_founders_and_sites(self, public_texts: list[str], confidential_texts: list[str]) -> None:
        """Record the founders and the sites that the company claims in its first-party texts.

        A link to the company does not show ownership, because any site can link to it.
        """
        self.founders = extract_founder_names(self.name, public_texts, confidential_texts)
        self.other_sites += find_claimed_sites(self.name, "\n".join([*public_texts, *confidential_texts]))
        self.same_name_entities = [
            other for other in self.same_name_entities if not self.owns_url(other.website)
        ]

    def filter_relevant_pages(self, pages: Sequence[tuple[Source, str]]) -> list[Source]:
        """Return the sources in `pages` that are about the company, and record new same-name entities.

        If same-name entities exist, a page that could be about either is excluded.
        """
        profile = CompanyProfile(self.name, self.company.text)
        texts = {source.id: f"{source.title}\n{text}" for source, text in pages}
        unconfirmed_sources = [
            source
            for source, _ in pages
            if not (self.owns_url(source.url) or self._has_identifying_mention(texts[source.id]))
        ]
        excluded_ids = {
            source.id for source in unconfirmed_sources if not self.is_mentioned_in(texts[source.id])
        }
        for source in (source for source in unconfirmed_sources if source.id not in excluded_ids):
            text, url = texts[source.id], source.url or ""
            if self.company.site and _is_candidate_site(self.name, url, text):
                self.same_name_entities.append(CompanyCandidate(url, Site.from_url(url), text=text))
            elif profile.has_industry_mismatch(text):
                self.same_name_entities.append(CompanyCandidate(None, None, text=text))
                excluded_ids.add(source.id)

        other_terms = set().union(
            *(extract_discriminative_terms(entity.text, self.name) for entity in self.same_name_entities)
        )
        for source in (source for source in unconfirmed_sources if source.id not in excluded_ids):
            if self.same_name_entities or self._is_ambiguous(texts[source.id]):
                page_terms = extract_discriminative_terms(texts[source.id], self.name)
                if len(page_terms & profile.terms - other_terms) <= len(
                    page_terms & other_terms - profile.terms
                ):
                    excluded_ids.add(source.id)
        other_entity_sites = [entity.site for entity in self.same_name_entities if entity.site]
        return [
            source
            for source, text in pages
            if self.owns_url(source.url)
            or not (
                source.id in excluded_ids
                or any(
                    site.contains_url(source.url) or site.is_mentioned_in(text) for site in other_entity_sites
                )
            )
        ]

    def is_mentioned_in(self, text: str) -> bool:
        """Return whether `text` mentions the company.

        A one-word name may also be a common word, so it must be capitalized if the company capitalizes it.
        """
        has_capital = self.name != self.name.lower() or contains_capitalized_name(
            self.company.text, self.name
        )
        if has_capital and self.name.isalpha() and self.name.lower() != self.name.upper():
            return contains_capitalized_name(text, self.name)
        return contains_name(text, self.name)

    def _has_identifying_mention(self, text: str) -> bool:
        """Return whether `text` mentions one of the company's sites, or both its name and a founder."""
        if any(site.is_mentioned_in(text) for site in [self.company.site, *self.other_sites] if site):
            return True
        return contains_name(text, self.name) and any(
            contains_name(text, founder) for founder in self.founders
        )

    def _is_ambiguous(self, text: str) -> bool:
        """Return whether `text` gives the name another domain ("Acme (acme.test)") or uses it as a common
        word.
        """
        name = re.escape(self.name)
        parenthesized_domains = re.findall(
            rf"{name} \((?:https?://)?({DOMAIN_PATTERN.pattern})", text, re.IGNORECASE
        )
        if self.company.site and find_matching_sites(self.name, " ".join(parenthesized_domains)):
            return True
        return bool(
            self.company.text.strip() and re.search(rf"\b(?:[Tt]he|[Aa]n?) (?:\w+ )?{name.lower()} ", text)
        )


async def identify_company(
    context: Context, request: DebateRequest, fetcher: SourceFetcher, document_text: str
) -> CompanyIdentity:
    """Resolve `request.company` by its website, the uploaded `document_text` or search results."""
    name = strip_legal_suffix(request.company)
    web_providers = [
        provider for provider in context.search_providers if context.web.is_general_web(provider)
    ]
    registry_providers = [provider for provider in context.search_providers if provider == "crunchbase"]
    results, registry_results = await fetcher.run_searches(
        {build_identity_query(name): web_providers, Query(name, 10): registry_providers}
    )
    matching_results = [
        result
        for result in registry_results
        if normalize_name(strip_legal_suffix(result.hit.title)) == normalize_name(name)
    ]
    records = await fetcher.fetch_results(matching_results[:MAX_RECORDS])
    candidates = await _find_site_candidates(context, name, results)
    for record, text in zip(records, await context.retriever.load_texts(records), strict=True):
        _add_record(candidates, name, record, text)

    claimed_sites = await asyncio.to_thread(find_claimed_sites, name, document_text)
    if website := request.website or (f"https://{claimed_sites[0].domain}/" if claimed_sites else None):
        company = _resolve_by_website(candidates, name, website)
    else:
        candidates = _remove_secondary_sites(candidates, name)
        company = _choose_candidate(context, request, candidates, document_text)
    company.text = f"{document_text[: MAX_PROFILE_CHARACTERS // 2]}\n{request.sector or ''}\n{company.text}"
    # A site that mentions the company's site is about the company, regardless of who operates it.
    same_name_entities = [
        other
        for other in candidates
        if other is not company and not (company.site and company.site.is_mentioned_in(other.text))
    ]
    return CompanyIdentity(name, company, same_name_entities, results)


def _is_candidate_site(name: str, url: str, text: str) -> bool:
    """Return whether the page at `url` may be on the site of a company called `name`."""
    name_match = Site.from_url(url).match_name(name)
    if not (name_match and contains_name(text, name)):
        return False
    return (
        name_match > NameMatch.LOOSE
        or not urlsplit(url).path.strip("/")
        or bool(extract_industry_terms(text, name))
    )


def _remove_secondary_sites(candidates: list[CompanyCandidate], name: str) -> list[CompanyCandidate]:
    """Of candidates whose sites mention each other, keep the one whose site best matches `name`.

    Such sites belong to one company. A candidate with a Crunchbase record is always kept.
    """

    def mentions_site(candidate: CompanyCandidate, other: CompanyCandidate) -> bool:
        return (
            other is not candidate and other.site is not None and other.site.is_mentioned_in(candidate.text)
        )

    def get_sort_key(candidate: CompanyCandidate) -> tuple[NameMatch, bool]:
        return candidate.site.match_name(name) if candidate.site else NameMatch.NONE, any(
            mentions_site(c, candidate) for c in candidates
        )

    primary_candidates: list[CompanyCandidate] = []
    for candidate in sorted(candidates, key=get_sort_key, reverse=True):
        is_linked = any(
            mentions_site(candidate, other) or mentions_site(other, candidate) for other in primary_candidates
        )
        mentions_better_site = get_sort_key(candidate)[0] == NameMatch.LOOSE and any(
            site.match_name(name) > NameMatch.LOOSE for site in find_matching_sites(name, candidate.text)
        )
        if candidate.record or not (is_linked or mentions_better_site):
            primary_candidates.append(candidate)
    return [candidate for candidate in candidates if candidate in primary_candidates]


async def _find_site_candidates(
    context: Context, name: str, results: Sequence[SearchResult]
) -> list[CompanyCandidate]:
    candidates: list[CompanyCandidate] = []
    for result in results:
        hit, site = result.hit, Site.from_url(result.hit.url)
        page_text = (await context.retriever.load_texts([result.source]))[0] if result.source else ""
        text = f"{hit.title}\n{hit.snippet}\n{page_text[:MAX_PROFILE_CHARACTERS]}"
        if not _is_candidate_site(name, hit.url, text):
            continue
        if matching_candidates := [candidate for candidate in candidates if candidate.site == site]:
            matching_candidates[0].text += f"\n{text}"
        else:
            website = "/".join(hit.url.split("/", 3)[:3]) + "/"
            candidates.append(CompanyCandidate(website, site, hit.title, hit.snippet or page_text, text))
    return candidates


def _add_record(candidates: list[CompanyCandidate], name: str, record: Source, text: str) -> None:
    """Attach the Crunchbase `record` to the matching candidate, or append it as a new candidate."""
    website = match[1] if (match := _WEBSITE_LINE_PATTERN.search(text)) else None
    site = Site.from_company_url(website, name) if website else None
    matching_candidates = [candidate for candidate in candidates if candidate.site == site and site]
    if not site and len(candidates) == 1 and not candidates[0].record:
        matching_candidates = [c for c in candidates if CompanyProfile(name, c.text).compute_similarity(text)]
    if matching_candidates:
        matching_candidates[0].record, matching_candidates[0].text = (
            matching_candidates[0].record or record,
            f"{matching_candidates[0].text}\n{text}",
        )
    else:
        summary = next((part for part in text.split("\n\n") if not part.startswith("#")), "")
        candidates.append(CompanyCandidate(website, site, record.title, summary, text, record))


def _resolve_by_website(candidates: list[CompanyCandidate], name: str, website: str) -> CompanyCandidate:
    """Return the candidate at `website` with its site set to that URL, or a new candidate."""
    site = Site.from_company_url(website, name)
    matching_candidates = (
        c for c in candidates if c.site and (c.site.contains_url(website) or site.contains_url(c.website))
    )
    company = next(matching_candidates, CompanyCandidate(website, site))
    company.website, company.site = website, site
    return company


def _choose_candidate(
    context: Context, request: DebateRequest, candidates: list[CompanyCandidate], document_text: str
) -> CompanyCandidate:
    """Return the only candidate, or the one that clearly matches `document_text`.

    If several remain, an interactive run asks the user, and any other raises `ambiguous_company`.
    """
    name = strip_legal_suffix(request.company)
    if document_text and candidates:
        profile = CompanyProfile(name, document_text)
        similarities = sorted(
            ((profile.compute_similarity(c.text), index) for index, c in enumerate(candidates)), reverse=True
        )
        best_score, second_score = similarities[0][0], similarities[1][0] if len(similarities) > 1 else 0
        if not best_score:
            # the documents describe a company that is not in the search results
            return CompanyCandidate(None, None)
        if best_score >= 2 * second_score:
            return candidates[similarities[0][1]]
    choices = [candidate for candidate in candidates if candidate.website] or candidates[:1]
    if len(choices) < 2:
        return choices[0] if choices else CompanyCandidate(None, None)
    options = [
        Option(
            name=choice.title,
            website=str(choice.website),
            description=" ".join(choice.description.split())[:200],
        )
        for choice in choices
    ]
    if request.interactive:
        (selected_option,) = context.require_input(
            InputRequest(kind="choose_company", options=options)
        ).options
        assert isinstance(selected_option, Option)
        return _resolve_by_website(candidates, name, selected_option.website)
    websites = ", ".join(option.website for option in options)
    error = CitewellError(
        "ambiguous_company", f"Several companies are named {name}: {websites}. Give its website."
    )
    error.extra_fields = {"candidates": options}
    raise error
