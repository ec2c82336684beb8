"""Lenient extraction of a company's own metrics: ARR is recognized whichever verb the sentence uses.

Use it only on text that is known to be about the company. Qualifiers are identified by position: adjacent to
the metric ("enterprise customers"), or after a preposition ("in Berlin").
"""

import re
from dataclasses import dataclass, replace

from app.evidence.conflicts.metric_terms import extract_metric_terms, is_metric_name
from app.evidence.conflicts.numeric_statements import NumericStatement, compute_bounds
from app.evidence.conflicts.periods import PERIOD_FIELDS, ReportingPeriod
from app.evidence.numeric.units import CURRENCIES
from app.evidence.text.common_words import is_common_word
from app.evidence.text.named_entities import split_entity_name
from app.evidence.text.stopwords import MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import build_word_set, normalize_text

_CURRENCY_METRICS = frozenset({"arr", "mrr", "gmv", "revenue", "funding", "valuation", "burn"})
_METRICS_BY_UNIT = {
    "count": frozenset({"customers", "users", "mau", "dau", "employees"}),
    "%": frozenset({"margin", "churn", "retention"}),
}
# These accumulate over time, so the value for one month is not the total.
_CUMULATIVE_METRICS = frozenset({"revenue", "gmv", "funding"})
_MAX_METRIC_WORDS = 3
_WORD_PATTERN = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*|['’]s\b|0+|[:|]")
_VERBS = build_word_set(
    "hit hits sits stands stood grew grown rose risen climbs tops reaches exceeds remains has says said told"
    " puts put reports shows claims boasts doing making brings generates sees saw"
)
_FREQUENCY_WORDS = build_word_set("daily weekly monthly quarterly")
_IGNORED_TERMS = extract_metric_terms(
    "current latest recent last past this year end key yearly active happy paying strong interview statement"
)
_QUALIFIER_PATTERN = re.compile(
    r"\b(?:in|from|among|per|for|outside|within|at|of|on|excluding|(?:an?|each|every)(?= (?:day|week|month"
    r"|quarter)))\b.*|\b(?:alone|each)\b",
    re.IGNORECASE | re.DOTALL,
)
_LEADING_SCOPE_PATTERN = re.compile(r"(?:In|For|At|Among|Within|Outside|Excluding|Without) [^,]+,")
_INVESTORS_PATTERN = re.compile(r"\b(?:from|by|for)\b.*", re.DOTALL)
_FROM_TO_PATTERN = re.compile(r"\bfrom [^0]{0,12}0+[^0]{0,25}(?:0+ )?to (?:\w+ ){0,2}$")
_CHANGE_VERB_PATTERN = re.compile(
    r"\b(?:gr[eo]w\w*|r[io]sen?|up|went|f[ae]ll\w*|jumped|climbed|scaled|\w+creased)\b", re.I
)
# Matches a change, a subset or a starting value, none of which is the metric's total.
_DELTA_OR_SUBSET_PATTERN = re.compile(
    r"\b(?:add(?:s|ed|ing)?|los[et]s?|losing|laid|lay(?:s|ing)|cuts?|hir(?:e[sd]?|ing)|gain\w*|won|sav\w+"
    r"|help\w*|spen[dt]\w*|needs?|churned|another|additional|extra|further|first|top|largest|surveyed"
    r"|interviewed|pilot\w*|trial\w*|waitlist|pipeline)\b"
    r"|\b(?:from|(?<!used )(?<!trusted )by|(?<!signed )up|down|grew|rose|fell|\w+creased)"
    r" (?:about |over )?$",
    re.IGNORECASE,
)
_PERIOD_GAIN_PATTERN = re.compile(r"\b(?:signed|onboarded)\b.*\b(?:(?:last|this) [dwmqy]|in 0{4})")
_APPOSITION_PATTERN = re.compile(r", (?:an?|the|which) [^,]+,")
_HEDGE_PATTERN = re.compile(
    r"\b(?:over|about|around|nearly|almost|more than|some|today|now) $", re.IGNORECASE
)
_HISTORICAL_PATTERN = re.compile(
    r"\b(?:ago|earlier|previously|initially|originally|back then|started with|at the time)\b", re.I
)
_THIRD_PARTY_PATTERN = re.compile(
    r"\b(?:rivals?|competitors?|peers?|average|typical|median|parent|subsidiary|division|unit|acquired"
    r"|(?:that|who) (?:has|have|employs?))\b|(?<!work)(?<!end)s with\b",
    re.IGNORECASE,
)
_SELF_REFERENCE_PATTERN = re.compile(
    r"\b(?:it|its|we|our|(?:the|this) (?:\S+ ){0,3}(?:company|start-?up|firm|business|maker))\b", re.I
)
_OTHER_SUBJECT_PATTERN = re.compile(r"(?:An?|One|The|Each|Most|Many|Some) (?:(?!told|said)[^,])*(?:,| and )")
_TOTAL_COUNT_PREFIX_PATTERN = re.compile(
    r"\b(?:(?:used|trusted) (?:by|in)|(?:live|installed|deployed) (?:in|at)|works with|serv(?:es?|ed|ing)"
    r"|ha[sd]|have|counts|boasts|claims|attracts|employs|report(?:s|ed)|signed(?: up)?|reached|hit|crossed"
    r"|(?:sur)?passed|onboarded|to) (?:(?:a total of|more than|over|about|around|some|just|only|now"
    r"|\w+ly) )*$",
    re.IGNORECASE,
)
_TOTAL_COUNT_SUFFIX_PATTERN = re.compile(
    r"\W*$|\W*(?:0|(?:in|on|at|as|so|to|for|from|and|now|today|worldwide|globally|us(?:e|ing)|pay(?:ing)?"
    r"|rely|trust|signed|served)\b)",
    re.IGNORECASE,
)
_FUTURE_PATTERN = re.compile(
    r"\b(?:wants?|on track|on course|next (?:year|quarter|month)|by (?:the end|0{4}\W*$))", re.I
)
_ENTITY_REGEX = r"[A-Z][\w-]*(?: [A-Z][\w-]*){0,3}"
_JOB_TITLE_PATTERN = re.compile(r".*\b(?:CEO|CTO|CFO|COO|(?:Co-)?[Ff]ounder)\b")
# Matches entities that a value does not belong to: the speaker, the addressee and the company's location.
_INCIDENTAL_ENTITY_PATTERN = re.compile(
    rf"({_ENTITY_REGEX})(?:-based|(?:, [^,]{{1,50}},)? (?:(?:co-)?founded"
    rf"|(?:said|says|reports|wrote|told (?:the )?{_ENTITY_REGEX}|reported(?= that))(?! (?:that )?its?\b)))"
    rf"|\b(?:told|[Aa]ccording to) (?:the )?({_ENTITY_REGEX})"
)


@dataclass(frozen=True, slots=True)
class CompanyMetric:
    """A numeric statement that gives the value of one of the company's own metrics."""

    statement: NumericStatement
    terms: frozenset[str]
    """The terms of the metric and of all its qualifiers."""

    def is_same_metric(self, other: CompanyMetric) -> bool:
        """Return whether `other` has the same terms, and the same value for each period field that both
        state.
        """
        periods, other_periods = self._periods, other._periods
        if ("month" in periods and "quarter" in other_periods) or (
            "quarter" in periods and "month" in other_periods
        ):
            return False
        return self.terms == other.terms and all(
            periods[kind] == other_periods[kind] for kind in periods.keys() & other_periods.keys()
        )

    def can_refute(self, claim: CompanyMetric, year: int) -> bool:
        """Return whether this value can contradict `claim`, assuming that both are for the same metric.

        An undated value is assumed to be from `year`.
        """
        source_period, claim_period = self.statement.period, claim.statement.period
        unshared_fields = self._periods.keys() ^ claim._periods.keys()
        if "funding" in self.terms or "valuation" in self.terms:
            rounds = [period.explicit_fields.get("round") for period in (source_period, claim_period)]
            if any(rounds) and source_period.effective_fields.get(
                "round"
            ) != claim_period.effective_fields.get("round"):
                return False
        if self.terms & _CUMULATIVE_METRICS and unshared_fields - (
            set() if "funding" in self.terms else {"year"}
        ):
            return False
        if self._periods and claim._periods:
            return True
        # A claim about an earlier period may legitimately be lower than the current value.
        if claim._periods and claim.statement.number.value < self.statement.number.value:
            return False
        return all(
            period.is_present
            or year - 1 <= max(map(int, period.effective_fields.get("year", [year]))) <= year
            for period in (source_period, claim_period)
        )

    @property
    def _periods(self) -> dict[str, set[str]]:
        return {
            kind: values
            for kind, values in self.statement.period.explicit_fields.items()
            if kind in PERIOD_FIELDS
        }


def is_third_party_or_historical(statement: NumericStatement) -> bool:
    """Return whether the value belongs to a third party (competitor, customer) or to the company's past."""
    preceding_text = _APPOSITION_PATTERN.sub("", statement.masked_text[: statement.number.start])
    return bool(
        _THIRD_PARTY_PATTERN.search(preceding_text)
        or _HISTORICAL_PATTERN.search(statement.masked_text, 0, statement.clause_span[1])
    )


def extract_company_metric(statement: NumericStatement, company: str, context: str) -> CompanyMetric | None:
    """Return the metric of `company` whose total `statement` gives, or None if it gives none.

    `context` is the full text of the statement's passage.
    """
    number, text = statement.number, statement.masked_text
    start, end = statement.clause_span
    before, after = text[start : number.start], text[number.end : end]
    if _FROM_TO_PATTERN.search(before) and _CHANGE_VERB_PATTERN.search(before):
        number = replace(number, in_range=False)
        statement = replace(statement, number=number, bounds=compute_bounds(number, []))
        before = before[: before.rindex("from ")] + "to "
    if (
        _DELTA_OR_SUBSET_PATTERN.search(before)
        or _PERIOD_GAIN_PATTERN.search(text, start, end)
        or _FUTURE_PATTERN.search(text, 0, end)
        or ReportingPeriod(text[:end], []).is_forecast
    ):
        return None
    company_words = frozenset(split_entity_name(company))
    candidate_metrics = (
        _CURRENCY_METRICS if number.unit in CURRENCIES else _METRICS_BY_UNIT.get(number.unit or "count")
    )
    if not candidate_metrics or not (
        parts := _split_around_metric(
            before, after, candidate_metrics, company_words, is_count=number.unit is None
        )
    ):
        return None
    prefix, metric_phrase, suffix = parts
    if not _is_about_company(statement, company_words, prefix, context):
        return None
    terms = extract_metric_terms(metric_phrase)
    scope = _LEADING_SCOPE_PATTERN.match(text, 0, start)
    qualifier = _QUALIFIER_PATTERN.search(
        _INVESTORS_PATTERN.sub("", suffix) if "funding" in terms else suffix
    )
    label = prefix.rpartition(":")[0]
    terms |= extract_metric_terms(
        f"{scope[0] if scope else ''} | {label} | {qualifier[0] if qualifier else ''}"
    )
    if "burn" in terms and "yearly" not in terms:
        terms |= {"monthly"}  # Burn is quoted per month unless stated otherwise.
    return CompanyMetric(statement, terms - _IGNORED_TERMS - extract_metric_terms(company))


def _split_around_metric(
    before: str, after: str, candidate_metrics: frozenset[str], company_words: frozenset[str], is_count: bool
) -> tuple[str, str, str] | None:
    """Find one of `candidate_metrics` in the text `after` the number, or else in the text `before` it.

    Return the text that precedes the metric, the metric phrase, and the text that follows both the metric and
    the number. Return None if there is no metric.
    """
    following_words = list(_WORD_PATTERN.finditer(after))
    skip_count = int(bool(following_words) and not is_count and following_words[0][0].lower() in ("in", "of"))
    for word in following_words[skip_count : skip_count + 2 + _MAX_METRIC_WORDS]:
        phrase = after[following_words[skip_count].start() : word.end()]
        if normalize_text(word[0]) in MULTILINGUAL_FUNCTION_WORDS or word[0] in (":", "|"):
            break
        is_plural = is_count and word[0].endswith("s") and len(word[0]) > 3
        if is_plural or extract_metric_terms(phrase) & candidate_metrics:
            suffix = after[word.end() :]
            return (before, phrase, suffix) if not is_count or _is_total_count(before, suffix) else None

    preceding_words = list(_WORD_PATTERN.finditer(before))
    for first_index in reversed(range(len(preceding_words))):
        if extract_metric_terms(before[preceding_words[first_index].start() :]) & candidate_metrics:
            last_index = first_index
            while first_index and _is_modifier(preceding_words[first_index - 1][0], company_words):
                first_index -= 1
            # Modifiers extend the metric phrase ("Revenue per customer is", "sales team of"); verbs do not.
            modifiers = [
                word[0]
                for word in preceding_words[last_index + 1 :]
                if _is_modifier(word[0], company_words) or word[0] == "at"
            ]
            modifiers += [
                word[0] for word in following_words[:1] if _is_modifier(word[0], company_words)
            ]  # "a $1M contract"
            metric_phrase = " ".join(
                [before[preceding_words[first_index].start() : preceding_words[last_index].end()], *modifiers]
            )
            return before[: preceding_words[first_index].start()], metric_phrase, after
    return None


def _is_total_count(before: str, suffix: str) -> bool:
    """Return whether a count is the total, not a subset such as refunded, surveyed or affected customers."""
    is_standalone = not _WORD_PATTERN.search(_HEDGE_PATTERN.sub("", before.rpartition(":")[2]))
    return bool(
        (is_standalone or _TOTAL_COUNT_PREFIX_PATTERN.search(before))
        and _TOTAL_COUNT_SUFFIX_PATTERN.match(suffix)
    )


def _is_modifier(word: str, company_words: frozenset[str]) -> bool:
    """Return whether `word` can qualify a metric, as "enterprise" does in "enterprise ARR"."""
    word = normalize_text(word)
    if (
        word in MULTILINGUAL_FUNCTION_WORDS
        or word in _VERBS
        or word in company_words
        or not word[0].isalpha()
    ):
        return False
    is_verb_or_adverb = word.endswith(("ed", "ly")) and word not in _FREQUENCY_WORDS
    return not is_verb_or_adverb or word in ("contracted", "committed", "booked", "annualized", "annualised")


def _is_about_company(
    statement: NumericStatement, company_words: frozenset[str], prefix: str, context: str
) -> bool:
    """Return whether the value in `statement` belongs to the company whose name is `company_words`."""
    unrelated_words = {word for word in statement.subject - company_words if not is_metric_name(word)}
    # Slides capitalize common words, so ignore those. Not if the subject overlaps the company's name: "Acme
    # Foods" is not Acme.
    if company_words.isdisjoint(statement.subject):
        unrelated_words = {
            word for word in unrelated_words if not (is_common_word(word) or word.endswith("ed"))
        }
    if unrelated_words:
        for match in _INCIDENTAL_ENTITY_PATTERN.finditer(context):
            name = match[1] or match[2]
            job_title = _JOB_TITLE_PATTERN.match(name)
            unrelated_words -= {
                *split_entity_name(name[job_title.end() :] if job_title else name),
                "ceo",
                "cto",
                "cfo",
                "coo",
            }
    if unrelated_words:
        return False
    preceding_text = statement.masked_text[: statement.number.start]
    if _SELF_REFERENCE_PATTERN.search(preceding_text) or not company_words.isdisjoint(
        split_entity_name(preceding_text)
    ):
        return True
    # If no owner is named, the sentence must have no other subject: "ARR is", not "A pharmacy has".
    prefix = re.split(r":|\b(?:that|said|says)\b", prefix)[-1]
    if any(_is_modifier(word, company_words) for word in _WORD_PATTERN.findall(prefix)):
        return False
    return not _OTHER_SUBJECT_PATTERN.match(preceding_text)
