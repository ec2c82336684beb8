"""Matches company names to domains and first-party pages."""

import re
import unicodedata
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Self
from urllib.parse import urlsplit

from app.evidence.text.legal_suffixes import TRAILING_LEGAL_SUFFIX_PATTERN
from app.evidence.text.tokenizer import build_word_set

DOMAIN_PATTERN = re.compile(r"(?<![\w.-])(?:[a-z0-9-]{1,63}\.){1,4}[a-z]{2,12}(?![\w-])", re.IGNORECASE)
_FILE_SUFFIXES = (
    ".pdf",
    ".md",
    ".txt",
    ".pptx",
    ".docx",
    ".xlsx",
    ".csv",
    ".html",
    ".png",
    ".jpg",
    ".js",
    ".py",
)
_SECOND_LEVEL_LABELS = frozenset({"co", "com", "org", "net", "ac", "gov", "edu"})
_NAME_PREFIX_REGEX = "(?:get|try|use|join|go|meet|hello|with|the|my)?"
_NAME_SUFFIX_REGEX = "(?:hq|app|labs?|ai|io|inc|tech|official)?"
_THIRD_PARTY_LABEL_PATTERN = re.compile(
    "sucks|scam|fraud|review|complain|lawsuit|victim|truth|watch|news|fans|forum"
)
_MIN_PREFIX_MATCH_CHARACTERS = 4
# Domains on which companies publish their own text or files.
_SELF_PUBLISHING_DOMAINS = build_word_set(
    "prnewswire.com businesswire.com globenewswire.com prweb.com linkedin.com producthunt.com "
    "docsend.com pitch.com slideshare.net speakerdeck.com"
)
_PRESS_RELEASE_PATTERN = re.compile(r"[/(](?:PRNewswire|PRWEB|BUSINESS WIRE|GLOBE NEWSWIRE)\b", re.IGNORECASE)
# On these hosts, the first path segment is an account name. Elsewhere it may be an article slug.
_ACCOUNT_HOSTS = build_word_set(
    "x.com twitter.com medium.com github.com gitlab.com facebook.com instagram.com youtube.com dev.to "
    "huggingface.co t.me linktr.ee wefunder.com republic.com f6s.com"
)
_PROFILE_PATH_SEGMENTS = build_word_set(
    "company companies startup startups profile user u c channel portfolio"
)
_OTHER_COMPANY_PATTERN = re.compile(
    r"compet|rival|alternative|unlike|versus|\bvs\b|confused|unrelated", re.IGNORECASE
)
_CONTACT_PATTERN = re.compile(
    r"\b(?:(?:website|web|visit)\b:? (?:us at )?|(?:hello|info|founders|team)@)", re.IGNORECASE
)


class NameMatch(IntEnum):
    """How closely a domain label or account name matches a company name, such as Acme Robotics."""

    NONE = 0
    LOOSE = 1  # acme, acmeroboticsparts
    AFFIXED = 2  # getacmerobotics, acmeroboticshq
    EXACT = 3


def strip_legal_suffix(company: str) -> str:
    return TRAILING_LEGAL_SUFFIX_PATTERN.sub("", " ".join(company.split()))


def normalize_name(text: str) -> str:
    """Return `text` case-folded, without accents or non-alphanumeric characters."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


@lru_cache(maxsize=256)
def _compile_name_pattern(name: str) -> re.Pattern[str]:
    name_regex = r"[\W_]{0,3}".join(map(re.escape, re.findall(r"[^\W_]+", name)))
    return re.compile(rf"(?<![a-z0-9]){name_regex}(?![a-z0-9])", re.IGNORECASE)


def contains_name(text: str, name: str) -> bool:
    """Return whether `name` occurs in `text`, ignoring case and the separators between its words."""
    return bool(_compile_name_pattern(name).search(text))


def contains_capitalized_name(text: str, name: str) -> bool:
    return any(not match[0].islower() for match in _compile_name_pattern(name).finditer(text))


def _match_label(label: str, name: str) -> NameMatch:
    label, normalized_name = normalize_name(label), normalize_name(name)
    if label == normalized_name:
        return NameMatch.EXACT
    if re.fullmatch(_NAME_PREFIX_REGEX + re.escape(normalized_name) + _NAME_SUFFIX_REGEX, label):
        return NameMatch.AFFIXED
    prefix_match = len(normalized_name) >= _MIN_PREFIX_MATCH_CHARACTERS and re.fullmatch(
        rf"{_NAME_PREFIX_REGEX}{re.escape(normalized_name)}(\w+)", label
    )
    is_loose = label == normalize_name(name.split()[0]) or (
        prefix_match and not _THIRD_PARTY_LABEL_PATTERN.search(prefix_match[1])
    )
    return NameMatch.LOOSE if is_loose else NameMatch.NONE


@dataclass(frozen=True, slots=True)
class Site:
    """A registered domain with its subdomains, or a subdomain or path on a shared host."""

    domain: str
    path: str = ""

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Return the registered domain of `url`, or its host and port if it has none."""
        parsed_url = urlsplit(url if "://" in url else f"//{url}")
        labels = (parsed_url.hostname or "").rstrip(".").split(".")
        if len(labels) == 1 or labels[-1].isdigit():
            return cls(parsed_url.netloc)
        return cls(
            ".".join(labels[-3 if labels[-2] in _SECOND_LEVEL_LABELS and len(labels[-1]) == 2 else -2 :])
        )

    @classmethod
    def from_company_url(cls, url: str, name: str) -> Self:
        """Return the site at `url` that belongs to the company `name`.

        A company at github.com/acme or acme.github.io does not own the rest of that domain.
        """
        site, parsed_url = cls.from_url(url), urlsplit(url)
        if site.match_name(name):
            return site
        host = (parsed_url.hostname or "").removeprefix("www.") if ":" not in site.domain else site.domain
        return cls(host, re.sub(r"/(?:[^/]*\.\w+)?$", "", parsed_url.path))

    def contains_url(self, url: str | None) -> bool:
        parsed_url = urlsplit(url or "")
        is_on_host = parsed_url.netloc == self.domain or f".{parsed_url.hostname}".endswith(f".{self.domain}")
        return is_on_host and f"{parsed_url.path}/".startswith(f"{self.path}/")

    def match_name(self, name: str) -> NameMatch:
        if normalize_name(self.domain) == normalize_name(name):
            return NameMatch.EXACT
        return _match_label(self.domain.partition(".")[0], name)

    def is_mentioned_in(self, text: str) -> bool:
        return bool(
            re.search(rf"(?<![\w-]){re.escape(self.domain + self.path)}(?![\w-]|\.\w)", text, re.IGNORECASE)
        )


def find_matching_sites(name: str, text: str) -> list[Site]:
    """Return the sites in `text`, including those of email addresses, whose domain matches `name`."""
    domains = (
        domain
        for domain in DOMAIN_PATTERN.findall(text)
        if domain.islower() and not domain.endswith(_FILE_SUFFIXES)
    )
    return [site for site in dict.fromkeys(map(Site.from_url, domains)) if site.match_name(name)]


def find_claimed_sites(name: str, first_party_text: str) -> list[Site]:
    """Return the sites that the company claims in `first_party_text`, most likely first."""
    claimed_sites: dict[Site, None] = {}
    for sentence in re.split(r"\n|\. ", first_party_text):
        if (sites := find_matching_sites(name, sentence)) and not _OTHER_COMPANY_PATTERN.search(sentence):
            contact_matches = [
                DOMAIN_PATTERN.search(sentence, marker.end())
                for marker in _CONTACT_PATTERN.finditer(sentence)
            ]
            contact_domains = {match[0].removeprefix("www.") for match in contact_matches if match}
            claimed_sites |= {
                site: None
                for site in sites
                if site.match_name(name) > NameMatch.LOOSE or site.domain in contact_domains
            }
    return sorted(
        claimed_sites, key=lambda site: (-site.match_name(name), f"@{site.domain}" not in first_party_text)
    )


def is_first_party_page(url: str, name: str, text: str) -> bool:
    """Return whether a page is self-published, a press release, or on a host or account matching `name`."""
    parsed_url, domain = urlsplit(url), Site.from_url(url).domain
    if domain in _SELF_PUBLISHING_DOMAINS or _PRESS_RELEASE_PATTERN.search(text, 0, 1000):
        return True
    accounts = (parsed_url.hostname or "").split(".")[:-1]
    first_segment, second_segment, remaining_path = [*parsed_url.path.strip("/").split("/", 2), "", ""][:3]
    if first_segment.startswith("@") or domain in _ACCOUNT_HOSTS:
        accounts.append(first_segment)
    if first_segment in _PROFILE_PATH_SEGMENTS and (
        not remaining_path or remaining_path.startswith(("jobs", "post/", "about"))
    ):
        accounts.append(second_segment.partition(".")[0])
    return any(_match_label(account, name) > NameMatch.LOOSE for account in accounts)
