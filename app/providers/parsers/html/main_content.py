"""Separates a page's main content from its boilerplate.

Losing a fact is worse than keeping a boilerplate line, which ranking ignores. So only unambiguous boilerplate
is removed from every page, and the broader rules apply only to pages with long prose.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from app.providers.parsers.html.nodes import Node, get_attribute, has_ancestor, matches_selector

_NON_TEXT_TAGS = frozenset(
    {"script", "style", "noscript", "template", "svg", "iframe", "object", "video", "audio", "canvas"}
    | {"select", "textarea", "dialog", "title", "annotation", "annotation-xml", "rp", "rt"}
)
_BOILERPLATE_CANDIDATE_TAGS = frozenset({"nav", "button", "footer", "aside", "form", "figcaption", "sup"})
# Classes on these tags describe words in a sentence, or are derived from the text of a heading.
_TEXT_LEVEL_TAGS = frozenset(
    {"a", "span", "em", "strong", "b", "i", "code", "time", "cite", "dt", "dd", "td", "th", "tr", "pre", "h1"}
)
_BOILERPLATE_ROLES = frozenset(
    {"navigation", "banner", "contentinfo", "search", "dialog", "alertdialog", "menu", "menubar", "toolbar"}
)
_HIDDEN_STYLE_PATTERN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
_HIDDEN_CLASS_PATTERN = re.compile(
    r"(?:^|\s)(?:sr-only|screen-reader-text|visually-?hidden|headerlink|mw-editsection|skip-(?:link|to)\S*"
    r"|hidden(?!.*:(?:block|flex|grid|inline|table)))(?:\s|$)"
)
_BOILERPLATE_PATTERN = re.compile(
    r"(?:^|\s)(?:(?:site|page|main|global|top)[_-]?)?(?:nav(?:bar|box|igation|header|footer)?|footer"
    r"|breadcrumbs?|pagination|modal|toc|toctree-wrapper|indextable|indexdiv|sphinxsidebar)(?:\s|$)"
    r"|cookies?[_-]?(?:banner|bar|notice|consent|popup|law)"
)
_ARTICLE_BOILERPLATE_PATTERN = re.compile(
    r"(?<![a-z])(?:nav|navbar|navigation|breadcrumbs?|footer|cookies?|consent|modal|popup|pagination|menu"
    r"|sidebar|related|recommended|trending|popular|comments?|share|sharing|social|newsletter|subscribe"
    r"|subscription|signup|login|ads?|advert|advertisement|sponsored|promo|tags|byline|author|meta|caption"
    r"|credit|dateline|timestamp|masthead|toolbar|gallery|slideshow|teaser|copyright)(?![a-z])"
)
_CAMEL_CASE_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Classes of sections in a manual, whose ids are derived from their headings ("cookie-objects").
_MANUAL_SECTION_PATTERN = re.compile(r"sect|chapter|refentry|table|example|figure")
_ADMONITION_PATTERN = re.compile(r"note|admonition|callout|warning|tip|topic|fact")
_COMMENT_PARAGRAPH_SELECTOR = (
    "div#comments:not(.section) p, .comments-area p, .comment-list p, .commentlist p"
)
_COMMENT_PRECHECK_SELECTOR = "#comments, [class*=comment]"
_MIN_PARAGRAPH_CHARACTERS = 80
_MIN_ARTICLE_CHARACTERS = 600


@dataclass(frozen=True, slots=True)
class MainContent:
    """The root element of a page's content, and the rules for excluding boilerplate below it."""

    root: Node
    is_article: bool
    prose_length: int
    # Elements that contain most of the prose are content regardless of their names, and so are elements with
    # the same class: on a forum, every post has the class "comment".
    main_containers: frozenset[Node]
    container_classes: frozenset[str]

    def should_exclude(self, element: Node, tag: str) -> bool:
        """Return whether `element` and its descendants are excluded from the main text."""
        if tag in _NON_TEXT_TAGS:
            return True
        if tag in _BOILERPLATE_CANDIDATE_TAGS and self._is_boilerplate_tag(element, tag):
            return element not in self.main_containers
        for name, value in element.attributes.items():
            if name == "class":
                if (
                    value
                    and value not in self.container_classes
                    and _is_boilerplate_name(value, tag in _TEXT_LEVEL_TAGS, self.is_article)
                ):
                    break
            elif name == "id":
                if (
                    tag in ("div", "ul", "table")
                    and _is_boilerplate_name(value or "", False, self.is_article)
                    and not _MANUAL_SECTION_PATTERN.search(get_attribute(element, "class"))
                ):
                    break
            elif name == "role":
                if value in _BOILERPLATE_ROLES:
                    break
            elif name == "hidden" or (name == "style" and _HIDDEN_STYLE_PATTERN.search(value or "")):
                # Keep inactive tabs and collapsed sections: the user can reveal them.
                if matches_selector(element, "[role=tabpanel], [role=region], [hidden=until-found]"):
                    return False
                break
        else:
            return False
        return element not in self.main_containers

    def _is_boilerplate_tag(self, element: Node, tag: str) -> bool:
        match tag:
            case "nav":
                return True
            case "button":  # An accordion button contains the question that it expands.
                return not matches_selector(
                    element, "h2 *, h3 *, h4 *, dt *, [aria-expanded]:not([aria-haspopup])"
                )
            case "footer":
                card_tags = () if self.is_article else ("article", "section", "li")
                return not has_ancestor(element, ("blockquote", "figure", *card_tags))
            case "aside":
                return self.is_article and not _ADMONITION_PATTERN.search(get_attribute(element, "class"))
            case "form":
                return self.is_article
            case "figcaption":  # Keep a table's caption, which gives its subject, but not an image's.
                return self.is_article and not matches_selector(
                    element, "figure:has(table, pre, blockquote) > *"
                )
            case "sup":
                return "reference" in (get_attribute(element, "class"))
        return False


def find_main_content(body: Node, *, is_dated: bool) -> MainContent:
    """Locate the main content of `body`. `is_dated` lowers the prose length required of an article."""
    length_by_parent: Counter[Node] = Counter()
    for paragraph in body.css("p"):
        if (length := len(paragraph.text().strip())) >= _MIN_PARAGRAPH_CHARACTERS:
            length_by_parent[paragraph.parent or body] += length
    # Exclude user comments, which can be longer than the article itself.
    if body.css_first(_COMMENT_PRECHECK_SELECTOR) is not None:
        comment_parents = {paragraph.parent for paragraph in body.css(_COMMENT_PARAGRAPH_SELECTOR)}
        non_comment_lengths = {
            parent: length for parent, length in length_by_parent.items() if parent not in comment_parents
        }
        length_by_parent = Counter(non_comment_lengths) or length_by_parent
    prose_lengths = _sum_subtree_lengths(length_by_parent)
    total_length = prose_lengths[body]
    max_parent_length = max(length_by_parent.values(), default=0)
    is_article = (
        max_parent_length >= _MIN_ARTICLE_CHARACTERS / (3 if is_dated else 1)
        or total_length >= 4 * _MIN_ARTICLE_CHARACTERS
    )
    main_containers = [element for element, length in prose_lengths.items() if length * 2 > total_length]
    root = _find_content_root(body, prose_lengths, is_article)
    classes = frozenset(get_attribute(element, "class") for element in main_containers)
    return MainContent(root, is_article, prose_lengths[root], frozenset(main_containers), classes)


def _sum_subtree_lengths(lengths: Counter[Node]) -> Counter[Node]:
    """Return each element's length plus those of its descendants, visiting each ancestor once."""
    parents: dict[Node, Node] = {}  # Ordered so that each element follows its ancestors.
    for element in lengths:
        chain = []
        while element not in parents and (parent := element.parent) is not None:
            chain.append((element, parent))
            element = parent
        parents.update(reversed(chain))
    sums = lengths.copy()
    for element, parent in reversed(parents.items()):
        sums[parent] += sums[element]
    return sums


def _find_content_root(body: Node, prose_lengths: Counter[Node], is_article: bool) -> Node:
    """Return the page's `<main>` or `<article>` element if it contains most of the prose, else `body`."""
    root = body
    main_elements = list(dict.fromkeys(body.css("main, [role=main]")))
    # Short pages often have their heading and part of their text outside <main>.
    if (
        len(main_elements) == 1
        and prose_lengths[main_elements[0]] * 2 >= prose_lengths[body]
        and (is_article or main_elements[0].css_first("h1") is not None)
    ):
        root = main_elements[0]
    if is_article:
        articles = [article for article in root.css("article") if prose_lengths[article]]
        longest_article = max(articles, key=prose_lengths.__getitem__, default=None)
        if longest_article is not None and prose_lengths[longest_article] >= 0.8 * prose_lengths[root]:
            return longest_article
    return root


@lru_cache(maxsize=4096)
def _is_boilerplate_name(name: str, is_text_level: bool, is_article: bool) -> bool:
    """Return whether `name`, the value of a `class` or `id` attribute, marks hidden text or boilerplate."""
    lowercase_name = name.lower()
    if _HIDDEN_CLASS_PATTERN.search(lowercase_name):
        return True
    if is_text_level:
        return False
    words = _CAMEL_CASE_BOUNDARY_PATTERN.sub("-", name).lower()
    return bool(
        _BOILERPLATE_PATTERN.search(lowercase_name)
        or (is_article and _ARTICLE_BOILERPLATE_PATTERN.search(words))
    )
