"""Extracts the main text, title and publication date of a web page."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date

from selectolax.lexbor import LexborHTMLParser

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.html.blocks import format_content
from app.providers.parsers.html.inline_content import rewrite_inline_content
from app.providers.parsers.html.lists import inline_list_styles
from app.providers.parsers.html.main_content import MainContent, find_main_content
from app.providers.parsers.html.nodes import Node, get_attribute, has_ancestor
from app.providers.parsers.text_format import clean_title, collapse_whitespace
lazy from app.evidence.numeric import parse_numbers_and_dates

# The names of `<meta>` publication dates in lower case without punctuation, from most to least specific.
_DATE_FIELD_PATTERNS = tuple(
    map(
        re.compile,
        (
            r".*published(?:time|at|on)|.*datepublished",
            r".*(?:pub[a-z]*(?:date|time)|issued|published)",
            r"(?:citation|dc|dcterms|article|sailthru)?date(?:created)?",
        ),
    )
)
_META_SELECTOR = (
    "meta[content]:is([name*=date i], [itemprop*=date i], [name*=issued i], [name*=pub i], "
    "[property*=pub i], [property='og:title'])"
)
_DOCUMENT_NAME_PATTERN = re.compile(r"[^/=?]{1,100}\.(?:pdf|docx?|xlsx?|pptx?)(?![^?#&])", re.I)
_JSON_LD_DATE_PATTERN = re.compile(r'"datePublished"\s*:\s*"([^"]+)"')
_ISO_DATE_PATTERN = re.compile(r"\s*([12]\d{3})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d)(?:\d{6})?(?!\d))")


def read_html(markup: str) -> Document:
    tree = LexborHTMLParser(markup)
    body, root = tree.body, tree.root
    text = ""
    if body is not None and root is not None:
        fields = _extract_meta_fields(root)
        title = next((title.text() for title in root.css("title") if not has_ancestor(title, ("svg",))), None)
        published_at = _find_publication_date(root, fields)
        content = find_main_content(body, is_dated=published_at is not None)
        css = "".join(style.text() for style in tree.tags("style"))
        rewrite_inline_content(content.root, css)
        inline_list_styles(content.root, css)
        text = _format_main_text(content)
    if not text:
        raise UnreadableFile("The page is empty apart from menus and scripts; it may need JavaScript.")
    return Document(
        text,
        _select_title(title or fields.get("og:title"), text),
        published_at,
        unread=_find_embedded_documents(content.root),
    )


def extract_fragment_text(markup: str) -> str:
    """Return the text of an HTML fragment, such as a post, without main-content detection."""
    tree = LexborHTMLParser(markup)
    if (body := tree.body) is None:
        return ""
    rewrite_inline_content(body, "".join(style.text() for style in tree.tags("style")))
    return format_content(MainContent(body, False, 0, frozenset(), frozenset()))


def extract_links(markup: str) -> list[tuple[str, str]]:
    """Return the unresolved `href` and the text of each link in `markup`."""
    body = LexborHTMLParser(markup).body
    links = body.css("a[href]") if body is not None else []
    return [(get_attribute(link, "href"), collapse_whitespace(link.text())) for link in links]


def _find_embedded_documents(root: Node) -> tuple[UnreadPart, ...]:
    urls = (
        get_attribute(element, "src") or get_attribute(element, "data")
        for element in root.css("iframe, embed, object")
    )
    names = dict.fromkeys(match[0] for url in urls if (match := _DOCUMENT_NAME_PATTERN.search(url[:2000])))
    reason = "Documents that are embedded in a page are not read; add the document as a separate source."
    return tuple(UnreadPart(f"embedded document {name}", reason) for name in names)


def _format_main_text(content: MainContent) -> str:
    text = format_content(content)
    # If the article rules leave little text, as on a forum, they removed real content: retry without them.
    if content.is_article and len(text) < content.prose_length / 4:
        return format_content(replace(content, is_article=False))
    return text


def _extract_meta_fields(root: Node) -> dict[str, str]:
    fields: dict[str, str] = {}
    for meta in root.css(_META_SELECTOR):
        name = (
            get_attribute(meta, "property") or get_attribute(meta, "name") or get_attribute(meta, "itemprop")
        )
        fields.setdefault(name.lower(), get_attribute(meta, "content"))
    return fields


def _select_title(metadata_title: str | None, text: str) -> str | None:
    """Return `metadata_title`, or the main heading of `text` if the title is missing or only adds a site
    name.
    """
    title = clean_title(metadata_title)
    heading_match = re.search(r"^# (.+)", text[:2000], re.M)
    if heading_match is None:
        return title
    headline = collapse_whitespace(heading_match[1])
    is_headline = title is None or title.startswith(
        tuple(f"{headline} {separator} " for separator in "-|–—·")
    )
    return headline if is_headline else title


def _find_publication_date(root: Node, fields: dict[str, str]) -> date | None:
    for pattern in _DATE_FIELD_PATTERNS:
        for name, value in fields.items():
            if pattern.fullmatch(re.sub("[^a-z]", "", name)) and (published_at := _parse_date(value)):
                return published_at
    for script in root.css('script[type="application/ld+json"]'):
        if (date_match := _JSON_LD_DATE_PATTERN.search(script.text())) and (
            published_at := _parse_date(date_match[1])
        ):
            return published_at
    if root.css_first("time") is None:  # Much faster than the selectors below.
        return None
    # Any other <time> may be the date of an event, a comment or another article.
    time_element = root.css_first(
        "time[pubdate], time[itemprop~=datePublished], time[class*=publish], article header time"
    )
    if time_element is None and len(time_elements := root.css("time:not(p *, li *, td *, aside *)")) == 1:
        time_element = time_elements[0]
    return (
        None
        if time_element is None
        else _parse_date(get_attribute(time_element, "datetime") or time_element.text())
    )


def _parse_date(text: str) -> date | None:
    """Return the first complete date in `text`, or None if it has none or its day and month are ambiguous."""
    with suppress(ValueError):
        if match := _ISO_DATE_PATTERN.match(text):
            return date(*(int(group) for group in match.groups() if group))
        for parsed_date in parse_numbers_and_dates(text[:100])[1]:
            if parsed_date.year and parsed_date.day and not parsed_date.is_ambiguous:
                return date(parsed_date.year, parsed_date.month, parsed_date.day)
    return None
