"""Distinguishes a company from same-name entities by how a text describes its business."""

import re

from app.evidence.retrieval.query_analysis import extract_keywords
from app.evidence.text.tokenizer import tokenize_text
from app.workflows.debate.company.domains import DOMAIN_PATTERN

MAX_PROFILE_CHARACTERS = 6000
MIN_SHARED_TERMS = 3
MIN_ENGLISH_TERMS = 5

_BUSINESS_NOUN_REGEX = (
    r"(?:\w*makers?|manufacturer|producer|company|start-?up|firm|business|brand|retailer|seller|supplier"
    r"|vendor|provider|developer|chain|shop|store|studio|agency|brewery|bakery|restaurant|band|app|platform)"
)
_GENERIC_STARTUP_TERMS = frozenset(
    tokenize_text(
        "company startup founder founded team product customer funding raised round seed series investor led "
        "million revenue annual market new year home about website https official help build make platform "
        "ceo cto recurring paying price cost month subscription sell sold per user valuation growth employee "
        "work use based said business service offer"
    )
)
# The press may use these terms for a company that never uses them for itself.
_GENERIC_DESCRIPTOR_TERMS = frozenset(
    tokenize_text(
        "young small tiny large big fast growing fast-growing early stage early-stage late leading promising "
        "popular troubled struggling embattled failed bankrupt controversial innovative ambitious private "
        "privately held venture backed venture-backed funded local rival hot little known old profitable two "
        "three four five person software hardware device digital online technology tech system tool solution "
        "equipment health healthcare medical enterprise app firm maker provider vendor developer"
    )
)
# "Acme makes cuts" and "Acme sells a stake" are news, not descriptions of the business.
_NEWS_TERMS = frozenset(
    tokenize_text(
        "cut layoff loss profit money headline debut list move progress claim mistake change deal bid stake "
        "share data asset unit acquisition promise sense easy hard difficult case momentum me us you it"
    )
)
_ENGLISH_WORD_PATTERN = re.compile(r"\b(?:the|and|for|with|that|our)\b", re.IGNORECASE)
_PHRASE_REGEX = r"(?:[\w'’-]+ ){0,5}?"


def extract_discriminative_terms(text: str, name: str) -> set[str]:
    """Return the keyword terms of `text`, except numbers, generic startup terms and the terms of `name`."""
    keyword_terms = set(
        tokenize_text(" ".join(extract_keywords(DOMAIN_PATTERN.sub(" ", text[:MAX_PROFILE_CHARACTERS]))))
    )
    return {
        term
        for term in keyword_terms - _GENERIC_STARTUP_TERMS - set(tokenize_text(name))
        if not term[0].isdigit()
    }


def extract_industry_terms(text: str, name: str) -> set[str]:
    """Return the terms that describe the business of the company `name` in `text`.

    Matches phrases such as "Acme, the candle maker", "candle maker Acme" and "Acme makes candles".
    """
    name_regex = rf"\b(?i:{re.escape(name)})"
    patterns = [
        rf"{name_regex}(?:,| is| \(| [-–—]) ?(?:an?|the) ({_PHRASE_REGEX}){_BUSINESS_NOUN_REGEX}\b"
        r"(?: (?:of|for|(?:that|which) \w+) ([^.,;\n]{1,80}))?",
        rf"(?:^|[.,] |\b(?:[Tt]he|[Aa]n?) )((?:[\w'’-]+ ){{1,3}}){_BUSINESS_NOUN_REGEX} {name_regex}\b()",
        rf"{name_regex}(?:, which)? (?:makes|manufactures|produces|sells|builds|develops) "
        rf"()([^.,;\n]{{1,80}})",
    ]
    industry_terms: set[str] = set()
    for pattern in patterns:
        for modifiers, products in re.findall(pattern, text[:MAX_PROFILE_CHARACTERS], re.MULTILINE):
            # Capitalized words are locations and investors, which do not identify an industry.
            words = [
                word for word in f"{modifiers} {products}".split() if word.islower() and "tech" not in word
            ]
            if _NEWS_TERMS.isdisjoint(tokenize_text(products)):
                industry_terms |= extract_discriminative_terms(" ".join(["company", *words]), name)
    return industry_terms - _GENERIC_DESCRIPTOR_TERMS


class CompanyProfile:
    """The terms that describe a company in its own documents, site and Crunchbase record."""

    def __init__(self, name: str, text: str) -> None:
        self._name = name
        self.terms = extract_discriminative_terms(text, name)
        self._industry_terms = extract_industry_terms(text, name)
        # An English description shares no terms with a deck in another language, even for the same business.
        english_text = "\n".join(filter(_ENGLISH_WORD_PATTERN.search, text.splitlines()))
        self._is_comparable = (
            bool(self._industry_terms)
            or len(extract_discriminative_terms(english_text, name)) >= MIN_ENGLISH_TERMS
        )

    def has_industry_mismatch(self, text: str) -> bool:
        """Return whether `text` describes a company of this name in an unrelated industry."""
        industry_terms = extract_industry_terms(text, self._name)
        if not (self._is_comparable and industry_terms) or industry_terms & self.terms:
            return False
        return len(extract_discriminative_terms(text, self._name) & self._industry_terms) < MIN_SHARED_TERMS

    def compute_similarity(self, text: str) -> int:
        """Return the number of discriminative terms shared with `text`.

        Returns 0 if the overlap could be coincidental or the industries differ.
        """
        text_terms = extract_discriminative_terms(text, self._name)
        shared_count, max_shared_count = len(text_terms & self.terms), min(len(text_terms), len(self.terms))
        min_shared_count = max(2, min(MIN_SHARED_TERMS, max_shared_count), max_shared_count // 6)
        return (
            shared_count if shared_count >= min_shared_count and not self.has_industry_mismatch(text) else 0
        )
