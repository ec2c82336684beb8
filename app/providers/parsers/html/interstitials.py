"""Recognizes pages that are served with status 200 in place of the requested content."""

import re

from selectolax.lexbor import LexborHTMLParser

from app.providers.parsers.html.nodes import get_attribute, has_ancestor

MAX_INTERSTITIAL_CHARACTERS = 700

# A longer delay reloads a page, or ends a session, after the content has been displayed.
_MAX_REFRESH_DELAY_SECONDS = 10
_REFRESH_PATTERN = re.compile(r"""\s*(\d{1,9})[\d.]*\s*[;, ]\s*(?:url\s*=\s*)?["']?([^"']+)""", re.I)
# A segment of a title that is an HTTP error code or its reason phrase, as in "Error 404 | Site".
_ERROR_TITLE_PATTERN = re.compile(
    r"(?:^|[|:–—·!(-] ?)(?:(?:error|fehler|erreur|http) ?)?(?:40[34]|410)"
    r"(?: error| forbidden| gone)?(?: ?[|:–—·!).-]|$)"
    r"|(?:^|[|:–—·!-] ?|40[34] |\b(?:page|file|article) )(?:not found|access denied)(?: ?[|:–—·!.(-]|$)",
    re.I,
)
_MISSING_PAGE_PATTERN = re.compile(
    r"\bpage\b[^.]{0,50}(?:not|n['’]t|no longer) (?:be )?(?:found|exist|available)"
    r"|(?:not|n['’]t) find [^.]{0,20}page\b",
    re.I,
)
# These terms are the same in most languages.
_BROWSER_TERM_PATTERN = re.compile(r"javascript|captcha|cookies|browser|robot\b|human\b", re.I)
_CHALLENGE_SELECTOR = (
    ":is(script, iframe):is([src*=captcha i], [src*=challenge i]), form[action*=captcha i], "
    "[id*=captcha i], [id^=challenge i], [data-sitekey]"
)


def find_refresh_target(markup: str) -> str | None:
    """Return the unresolved URL to which the page redirects with `<meta http-equiv=refresh>`, if any."""
    for meta in LexborHTMLParser(markup).css("meta[http-equiv=refresh i]"):
        match = _REFRESH_PATTERN.match(get_attribute(meta, "content"))
        # Inside <noscript>, the target is a notice that the page needs JavaScript.
        if match and int(match[1]) <= _MAX_REFRESH_DELAY_SECONDS and not has_ancestor(meta, ("noscript",)):
            return match[2].strip()
    return None


def detect_interstitial(markup: str, text: str) -> str | None:
    """Return the reason if the page is a bot challenge or an error page, else None.

    `text` is its main text, of at most `MAX_INTERSTITIAL_CHARACTERS`. Shortness alone is no evidence.
    """
    tree = LexborHTMLParser(markup)
    titles = [" ".join(element.text().split()) for element in tree.css("head > title, h1")]
    is_unindexed = tree.css_first("meta[name=robots i][content*=noindex i]") is not None
    if (
        any(_ERROR_TITLE_PATTERN.search(title) or _MISSING_PAGE_PATTERN.search(title) for title in titles)
        or (is_unindexed and re.search(r"\b404\b", text))
        or _MISSING_PAGE_PATTERN.search(text[:200])
    ):
        return "The site answered with an error page instead of the content (a soft 404)."
    has_challenge = tree.css_first(_CHALLENGE_SELECTOR) is not None
    term_count = len({term.lower() for term in _BROWSER_TERM_PATTERN.findall(text)})
    # A contact page has a CAPTCHA, and an intranet page is unindexed, so one signal is not sufficient.
    if (
        is_unindexed + has_challenge + bool(term_count) >= 2
        and tree.css_first("script, iframe, form") is not None
    ):
        return "The site answered with a bot challenge instead of the content."
    return None
