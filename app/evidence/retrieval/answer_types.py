"""Detects the answer type that a question expects: a numeric value, a reason, a definition or an
instruction.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from app.evidence.indexing.fts_index import IndexedPassage
from app.evidence.retrieval.query_analysis import QueryWord
from app.evidence.text.stopwords import CONTRAST_PATTERN, DEGREE_WORDS, MONTH_REGEX
from app.evidence.text.tokenizer import build_token_string, tokenize_text

_MAX_DEFINED_WORDS = 3


def _build_stem_alternation(words: str) -> str:
    return f"(?:{'|'.join(tokenize_text(words))})"


# Question patterns match the raw question. Answer patterns match token strings, so their words are stems.
_NUMBER_WORD_REGEX = _build_stem_alternation(
    "two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty hundred"
)
_NUMBER_REGEX = rf"(?:\d\S*|{_NUMBER_WORD_REGEX}|thousand|million)"
_TIME_UNIT_REGEX = _build_stem_alternation(
    "ms millisecond second minute min hour day night week month year decade"
)
_FREQUENCY_REGEX = _build_stem_alternation("hourly daily weekly monthly quarterly yearly annually")
_LENGTH_UNIT_REGEX = _build_stem_alternation(
    "word character byte page mm cm m km metre meter kilometre kilometer mile feet inch"
)
_QUANTITY_NOUN_REGEX = (
    "maximum|minimum|limit|range|size|price|cost|percentage|share|value|number|rate|length|amount"
    "|revenue|turnover|profit|income|salary|fee|population"
)
_DEGREE_REGEX = "|".join(["many", "much", *sorted(DEGREE_WORDS)])
# The first question pattern that matches selects the pattern for an answering sentence.
_QUESTION_ANSWER_PATTERNS = [
    (re.compile(question, re.IGNORECASE), re.compile(answer))
    for question, answer in (
        (
            r"\bhow (?:long|often|soon|old)\b|多久|多长时间",
            rf" (?:{_NUMBER_REGEX}|one|an?|everi|each)(?: \S+)? (?:{_TIME_UNIT_REGEX}|{_LENGTH_UNIT_REGEX}) "
            rf"| {_FREQUENCY_REGEX} "
            "|小时|分钟|[天秒周月年]",
        ),
        (
            r"\Awhen (?:was|were|did|will)\b|\b(?:what|which) (?:year|date)\b|什么时候|哪一?年",
            rf" (?:(?:1\d|20)\d\d|{_build_stem_alternation(MONTH_REGEX.replace('May|', ''))}) ",
        ),
        (
            rf"\bhow (?:{_DEGREE_REGEX})\b|\Awhat\b.*(?:\bthe|\w['’]s) .*\b(?:{_QUANTITY_NOUN_REGEX})\b"
            "|多少|多大|几[种个块台次条位名项份]",
            rf" {_NUMBER_REGEX} ",
        ),
        (r"\bdefault\b|默认", rf" default(?: \S+){{0,3}} (?:is|to|{_NUMBER_REGEX}) | by default |默认"),
        (
            r"\Awhy\b|为什么|为何",
            rf" {_build_stem_alternation('because reason since otherwise due 因为 由于 原因')} | so that ",
        ),
    )
]
_COUNT_QUESTION_PATTERN = re.compile(r" (?:how mani|wie viel\w*) (\S+) ")
_HOW_TO_QUESTION_PATTERN = re.compile(
    r"\bhow (?:to|(?:do|can|should) (?:i|we|you|one))\b|如何|怎么|怎样", re.IGNORECASE
)
_SITUATIONAL_QUESTION_PATTERN = re.compile(r"\b(?:I|we|my|must|should)\b")
_TASK_PATTERN = re.compile(r" how (?:to|(?:do|can|should) (?:i|we|you|one)) (\S+) ")
_TASK_PREFIX_REGEX = r"(?:\A|\.|(?:\A|\.) to| you can| use to| how to| way (?:to|of)| want to| exampl of)"
# Terms are overlapping character bigrams, so one term crosses each word boundary.
_CHINESE_TASK_PATTERN = re.compile(r" (?:如何|怎么|怎样) \S\S (\S\S) ")
_CHINESE_TASK_PREFIX_REGEX = r"(?:\A|\.| [以要来]\S)"
_STEPS_PATTERN = re.compile(r"```|>>>|::\n|\n\s*(?:[$#]|2[.)]) |→")
_SENTENCE_START_PATTERN = re.compile(r"(?:\A|\.)(?: [^ .]+){0,4}\Z")
_LEADING_ARTICLE_PATTERN = re.compile(r"(?:\A|\.)(?: an?| the)?(?: term)?\Z")
_STRONG_DEFINITION_PATTERN = re.compile(r"(?:(?:is|are) (?:a|an|the|one)|mean|refer to|repres|\S?是\S?) ")
_WEAK_DEFINITION_PATTERN = re.compile(
    r"(?:[^ .]+ ){0,3}(?:(?:is|are) (?:a|an|the|one|use)|mean|refer to|stand for|allow|\S?是\S?) "
    rf"|{_build_stem_alternation('are provide perform specify consist let')} "
)
_NAMING_PHRASES = (" call", " call a", " call an", " call the", " known as", " as a", " as an")


class AnswerType:
    """The type of answer that `question` expects.

    `defined_term` is the token string of the subject if the question only requests its definition, else "".
    """

    def __init__(self, question: str, words: Sequence[QueryWord]) -> None:
        self._query_tokens = query_tokens = build_token_string(question)
        topical_tokens = [build_token_string(word.text)[1:] for word in words if word.is_topical]
        query_terms = "".join(topical_tokens).split()
        self._is_how_to = bool(_HOW_TO_QUESTION_PATTERN.search(question))
        # "How do I see how long it took?" expects steps and not a duration.
        self._value_pattern = next(
            (
                value_pattern
                for question_pattern, value_pattern in _QUESTION_ANSWER_PATTERNS
                if question_pattern.search(question) and not self._is_how_to
            ),
            None,
        )
        is_definition = (
            len(topical_tokens) <= _MAX_DEFINED_WORDS and not self._is_how_to and not self._value_pattern
        )
        is_definition = is_definition and not _SITUATIONAL_QUESTION_PATTERN.search(question)
        self.defined_term = "".join(topical_tokens) if is_definition else ""
        acronym = next((word.text for word in words if word.is_topical and word.text.isupper()), "")
        self._acronym_forms = (
            (f"({acronym})", f"({acronym}s)", f"{acronym} (", f"{acronym}（") if acronym else ()
        )
        self._definition_prefixes = tuple(
            f"{article} {self.defined_term}" for article in ("", " a", " an", " the")
        )
        self._compared_terms = set(query_terms) if CONTRAST_PATTERN.search(question) else set()
        self._answer_regex = None
        if count_match := _COUNT_QUESTION_PATTERN.search(query_tokens):
            self._answer_regex = rf" {_NUMBER_REGEX}(?: [^ .]+){{0,2}} {re.escape(count_match[1])} "
        elif (task_match := _TASK_PATTERN.search(query_tokens)) and task_match[1] in query_terms[:-1]:
            objects = "|".join(
                re.escape(term) for term in query_terms[query_terms.index(task_match[1]) + 1 :][:3]
            )
            self._answer_regex = (
                rf"{_TASK_PREFIX_REGEX} {re.escape(task_match[1])}(?: [^ .]+){{0,3}} (?:{objects}) "
            )
        elif (task_match := _CHINESE_TASK_PATTERN.search(query_tokens)) and task_match[1] in query_terms[:-1]:
            verb, last_term = re.escape(task_match[1]), re.escape(query_terms[-1])
            self._answer_regex = rf"{_CHINESE_TASK_PREFIX_REGEX} {verb}(?: [^ .]+){{0,14}} {last_term} "

    def contains_expected_value(self, sentence_tokens: str) -> bool:
        """Return whether `sentence_tokens` has a value of the expected type. A number from the question does
        not count.
        """
        return self._value_pattern is not None and any(
            not (value.strip().isdigit() and value in self._query_tokens)
            for value in self._value_pattern.findall(sentence_tokens)
        )

    def contains_steps(self, entry: IndexedPassage) -> bool:
        """Return whether the question is a how-to and `entry` contains code, commands or numbered steps."""
        return self._is_how_to and bool(_STEPS_PATTERN.search(entry.passage.text))

    def starts_with_defined_term(self, entry: IndexedPassage) -> bool:
        return bool(self.defined_term) and entry.body_terms.startswith(self._definition_prefixes)

    def score_passage(self, entry: IndexedPassage, matched_terms: Collection[str]) -> float:
        """Return 1 if the query terms occur in `entry` in a count, an instruction, a contrast or a
        definition.

        Return 2 for an explicit definition such as "A lease is a…", and otherwise 0.
        """
        if self._answer_regex:
            return bool(re.search(self._answer_regex, entry.body_terms))
        if self._compared_terms:
            return self._compared_terms.issubset(matched_terms) and bool(
                CONTRAST_PATTERN.search(entry.passage.text)
            )
        if not self.defined_term:
            return 0
        # "Call" has the same stem as "called", but does not introduce a term.
        body_terms = (
            entry.body_terms if "called" in entry.passage.text else entry.body_terms.replace(" call ", " ")
        )
        is_acronym_expanded = self.defined_term.count(" ") == 1 and any(
            acronym_form in entry.passage.text for acronym_form in self._acronym_forms
        )
        return max(
            [
                is_acronym_expanded,
                *map(_score_definition, pairwise(body_terms.split(f" {self.defined_term}"))),
            ]
        )


def _score_definition(context: tuple[str, str]) -> int:
    """Score from 0 to 2 how clearly `context`, the token strings around a term, defines that term."""
    before, after = context[0][-60:], context[1]
    if _STRONG_DEFINITION_PATTERN.match(after) and _LEADING_ARTICLE_PATTERN.search(before):
        return 2
    return before.endswith(_NAMING_PHRASES) or bool(
        _WEAK_DEFINITION_PATTERN.match(after) and _SENTENCE_START_PATTERN.search(before)
    )
