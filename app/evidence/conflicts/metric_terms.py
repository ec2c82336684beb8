"""Normalizes the text around a number to a set of terms that is equal for equal metrics."""

import re

from app.evidence.text.tokenizer import CJK_RUN_PATTERN, build_token_string, tokenize_text

# Longer phrases come first, because the first match wins.
_METRIC_PHRASES = {
    "arr": "annual recurring revenue|annualized recurring revenue|annualised recurring revenue|arr",
    "mrr": "monthly recurring revenue|mrr",
    "gmv": "gross merchandise value|gross merchandise volume|gmv",
    "tam": "total addressable market|addressable market|tam",
    "mau": "monthly active users|mau|maus",
    "dau": "daily active users|dau|daus",
    "revenue": "annual revenue|revenue|turnover|sales|umsatz|营收|收入",
    "funding": "raised|funding|funded|financing|secured|eingesammelt|finanzierung|融资",
    "valuation": "valuation|valued at|bewertung|bewertet|估值",
    "customers": "paying customers|paid customers|customers|clients|kunden|客户",
    "users": "users|nutzer|用户",
    "employees": "full time employees|employees|employs|staff|headcount|workforce|team size|team"
    "|mitarbeiter|mitarbeitende|beschäftigt|员工",
    "population": "population|inhabitants|residents|einwohner|人口",
    "founded": "founded|established|gegründet",
    "margin": "margin",
    "churn": "churn rate|churn",
    "retention": "retention rate|retention",
    "burn": "burn rate|burn",
    "runway": "runway",
}
_SYNONYMS = {
    "monthly": "month over month|month on month|per month|a month|each month|monthly|mom",
    "yearly": "year over year|year on year|per year|a year|each year|annually|annual|yearly|yoy",
    "growth": "growth rate|growth|grew|grown|growing|grows",
    "height": "height|tall|high|elevation",
    "length": "length|long",
    "weight": "weight|weighs",
    "price": "price|costs",
    "size": "size|worth",
    "deaths": "death toll|deaths|dead|died|killed",
}
KNOWN_METRICS = frozenset(_METRIC_PHRASES)
_CANONICAL_TERMS = {
    " ".join(tokenize_text(phrase)): meaning
    for meaning, phrases in (_METRIC_PHRASES | _SYNONYMS).items()
    for phrase in phrases.split("|")
}
_FILLER_PHRASES = (
    "to date|so far|in total|as of|more than|less than|fewer than|at least|close to|up to|up from|grew to"
    "|grown to|rose to|risen to|increased to|fell to|came to|amounts to|ended with|venture capital"
    "|trusted by|works with"
)
_PHRASES = [phrase for phrase in _CANONICAL_TERMS if " " in phrase]
_PHRASES += [" ".join(tokenize_text(phrase)) for phrase in _FILLER_PHRASES.split("|")]
_PHRASE_PATTERN = re.compile(f" ({'|'.join(_PHRASES)})(?= )")
# Words that do not affect which metric is meant.
_FILLER_TERMS = frozenset(
    tokenize_text(
        """a an the of in at on is are was were be been has have had it its we our they their this that s
        now currently today already just only still about around approximately roughly nearly almost some
        over under estimated reportedly total overall worldwide globally said says reported reports
        announced claims reached reaches hit stands stood serves counts boasts generates generated posted
        recorded closed ended with company startup firm business inc ltd llc gmbh people round capital
        venture value amount number metric there made traction highlights
        der die das den dem ein eine einen hat haben hatte ist
        sind von im rund etwa insgesamt beträgt betrug liegt lag bei wurde"""
    )
)
_HAN_METRIC_PATTERN = re.compile("|".join(filter(CJK_RUN_PATTERN.fullmatch, _CANONICAL_TERMS)))
_HAN_FILLER_PATTERN = re.compile("已经|目前|大约|拥有|共有|达到|[已了的约約为是有共达名个位家在于年]")


_VOCABULARY = _FILLER_TERMS.union(*(phrase.split() for phrase in _CANONICAL_TERMS))


def is_metric_name(phrase: str) -> bool:
    """Return whether a capitalized `phrase`, such as "Annual Recurring Revenue", only names a metric."""
    return _VOCABULARY.issuperset(tokenize_text(phrase))


def extract_metric_terms(text: str) -> frozenset[str]:
    """Return the terms of `text` with synonyms canonicalized, and without filler and masked numbers."""
    if not text.isascii():
        text = _HAN_FILLER_PATTERN.sub("", _HAN_METRIC_PATTERN.sub(r" \g<0> ", text))
    token_string = build_token_string(text)
    metric_terms = {_CANONICAL_TERMS.get(phrase, "") for phrase in _PHRASE_PATTERN.findall(token_string)}
    metric_terms.update(
        _CANONICAL_TERMS.get(term, term)
        for term in _PHRASE_PATTERN.sub("", token_string).split()
        if term not in _FILLER_TERMS
    )
    return frozenset(term for term in metric_terms if term.strip("0"))
