"""Extracts founders' names with patterns. They are sent to external searches, so no LLM may choose them."""

import re
from collections.abc import Iterator, Sequence

from app.evidence.text.tokenizer import build_word_set
from app.workflows.debate.company.domains import contains_name, normalize_name

MAX_FOUNDERS = 4

_NAME_WORD = r"(?:[A-ZÀ-ÖØ-ÞĀ-Ž]['’]?)+[a-zß-öø-ž]+(?:-?[A-Z][a-zß-öø-ž]+)?"
_PERSON_NAME = (
    rf"\b{_NAME_WORD}(?: (?:[A-Z]\. |(?:van|von|de|der|den|da|di|al|bin) ){{0,2}}{_NAME_WORD}){{1,2}}\b"
)
_HONORIFIC = r"(?:(?:Dr|Prof)\.? )?"
_FOUNDER = r"(?i:(?:co-?)?founders?)\b"
_ROLE = rf"(?:{_FOUNDER}|(?i:CEO|CTO)\b)"
_NAME_LIST = rf"{_HONORIFIC}{_PERSON_NAME}(?:(?:, and |, | and | & ){_HONORIFIC}{_PERSON_NAME}){{0,3}}"
_ROLE_SEPARATOR = r"\**(?:,| [-–—|]|:| \(| is| was| are|\n)\s{0,3}(?:an? |the |our )?\**"
_ROLE_PATTERNS = [
    re.compile(rf"(?P<names>{_PERSON_NAME}){_ROLE_SEPARATOR}{_ROLE}(?=(?P<after>[^.\n]{{0,60}}))"),
    re.compile(rf"{_ROLE}(?::| are| is|,)? (?P<names>{_NAME_LIST})(?P<after>)"),
    re.compile(rf"(?i:founded|started)(?: in \d{{4}})? by (?P<names>{_NAME_LIST})(?P<after>)"),
    re.compile(rf"(?P<names>{_NAME_LIST}) (?:co-?)?founded(?P<after> [^.\n]{{1,60}})"),
]
_OTHER_COMPANY_PATTERN = re.compile(r"(?: ?(?:&|and|/) ?[\w-]+)?(?: of| at|,)? (?!C[ETO]O\b)[A-Z]")

_STATEMENT_START = r"(?:^[ \t#>*•|-]{0,8}|(?<=[a-z0-9)][.!] )|(?<=\) and )|(?<=\), ))"
_JOB_TITLE = r"(?:C[A-Z]O|President|Chief \w+ Officer)"
_CONJUNCTION = r"(?: ?[&/,] ?| and )"
_FOUNDER_AND_JOB_TITLE = rf"(?:{_JOB_TITLE}{_CONJUNCTION})?{_FOUNDER}(?:{_CONJUNCTION}{_JOB_TITLE})?\**"
# Any other word may start another company's name, or describe what another company's founder did.
_ROLE_END = r"(?=[ |]*$|[.)]|(?:[,:;]| [-–—|]) (?:(?!of |at |an? |the )[a-z]|Ex-|Former|Previous|PhD))"
_NAME_LIST_END = r"(?![ ,(]{1,2}(?:of |at |from |(?!C[A-Z]O\b)[A-Z])|['’]s)"
_SLIDE_LABEL_PATTERN = re.compile(
    r"[#* \t]{0,8}(?:[\w&-]+ ){0,3}(?:(?P<others>advis[eo]r|board|investor|angel|backer|customer"
    r"|testimonial|reference|partner|competit|pipeline|hir(?:e|ing)|candidate|acquisition|target)"
    r"|team|founders|leadership|management|who we are|about us)\w*(?: [\w&]+){0,2}[* ]*(?::|$)",
    re.IGNORECASE,
)
_FIRST_PERSON_PATTERN = re.compile(r"\b(?:[Oo]ur|We)\b")
_NON_NAME_WORDS = build_word_set(
    "our the a with for from to and in on of by at new next meet team chief executive technology technical "
    "officer former serial founder founders co-founder project about contact company labs capital ventures "
    "inc ltd series seed university hire hiring seeking recruit advisor investor angel angels customer "
    "partner partners acquisition merger talks meeting pilot deal plan round fund group holdings systems "
    "solutions technologies services industries software robotics health healthcare medical pharmacy "
    "pharmacies hospital clinic bank institute college school foundation global international confidential "
    "secret stealth strategy sales product market revenue experienced repeat solo"
)


def extract_founder_names(
    company: str, public_texts: Sequence[str], confidential_texts: Sequence[str]
) -> list[str]:
    """Return the founders' names that may be used in search queries.

    A name from `confidential_texts` is returned only if it is explicitly a founder of `company`, or has a
    founder, CEO or CTO role and also occurs in `public_texts`.
    """
    names = [name for text in public_texts for name in _find_names_by_role(text, company)]
    for text in confidential_texts:
        lowercase_words = {word.strip(".,;:") for word in text.split() if word.islower()}
        names += [
            name
            for name in _find_explicit_founders(text, company)
            if lowercase_words.isdisjoint(word.lower() for word in name.split() if not word.islower())
        ]
        if public_texts:
            role_names = dict.fromkeys(_find_names_by_role(text, company))
            names += [name for name in role_names if any(name in page for page in public_texts)]
    return list(dict.fromkeys(names))[:MAX_FOUNDERS]


def _find_names_by_role(text: str, company: str) -> Iterator[str]:
    for match in (match for pattern in _ROLE_PATTERNS for match in pattern.finditer(text)):
        # A customer testimonial is signed by the founder of another company.
        if not _OTHER_COMPANY_PATTERN.match(match["after"]) or contains_name(
            match["after"], company.split()[0]
        ):
            yield from _parse_person_names(match["names"], company)


def _find_explicit_founders(text: str, company: str) -> Iterator[str]:
    """Yield the names in statements that, matched from their first word, say who founded `company`."""
    company_regex = (
        rf"(?i:{re.escape(company)}|{re.escape(company.split()[0])}(?! (?-i:[A-Z]))|the company)(?!\w)"
    )
    names_regex = rf"(?P<names>{_NAME_LIST})"
    patterns = [
        rf"{names_regex}{_ROLE_SEPARATOR}{_FOUNDER_AND_JOB_TITLE}"
        rf"(?:(?: of| at|,) {company_regex}|{_ROLE_END})",
        rf"(?:Our|{company_regex}['’]s) {_FOUNDER_AND_JOB_TITLE}(?: are| is|,)? "
        rf"(?>{names_regex}){_NAME_LIST_END}",
        rf"(?:Our )?{_FOUNDER_AND_JOB_TITLE}:\** (?>{names_regex}){_NAME_LIST_END}",
        rf"(?:(?:{company_regex} was|We were) (?:co-?)?f|F)ounded(?: in \d{{4}})? by "
        rf"(?>{names_regex}){_NAME_LIST_END}",
        rf"{names_regex} (?:co-?)?founded {company_regex}",
    ]
    for subject, segment in _split_by_subject(text):
        # every pattern requires "found", and a substring test is much faster
        if "found" not in segment.lower():
            continue
        for pattern in patterns:
            for match in re.finditer(_STATEMENT_START + pattern, segment, re.MULTILINE):
                # Advisers, customers and competitors also have founders.
                is_about_company = subject == "team" or (
                    subject != "others" and _FIRST_PERSON_PATTERN.search(match[0])
                )
                if is_about_company or re.search(company_regex, match[0]):
                    yield from _parse_person_names(match["names"], company)


def _split_by_subject(text: str) -> Iterator[tuple[str, str]]:
    """Yield each run of lines in `text` as (subject, text). The subject is "team", "others" or "unknown"."""
    subject, depth, lines = "unknown", 0, list[str]()
    for line in re.split(r"\n|(?=\f)", text.strip()):
        content = line.lstrip("\f")
        level = len(content) - len(content.lstrip("#"))
        starts_slide = content != line or (level > 0 and (not depth or level <= depth))
        label_match = _SLIDE_LABEL_PATTERN.match(content)
        if starts_slide or (label_match and subject != "others"):
            yield subject, "\n".join(lines)
            subject = "unknown" if not label_match else "others" if label_match["others"] else "team"
            depth, lines = level if label_match else 0, []
        lines.append(content)
    yield subject, "\n".join(lines)


def _parse_person_names(names: str, company: str) -> Iterator[str]:
    for name in re.findall(_PERSON_NAME, re.sub(r"\b(?:Dr|Prof)\.? ", "", names)):
        if _NON_NAME_WORDS.isdisjoint(name.lower().split()) and normalize_name(company) not in normalize_name(
            name
        ):
            yield name
