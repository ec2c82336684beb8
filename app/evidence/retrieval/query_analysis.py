"""Query analysis: extracts the content words of a question and splits it into subqueries."""

import math
import re
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from app.evidence.text.languages import find_foreign_stop_words
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.stopwords import (
    CJK_FUNCTION_WORD_PATTERN,
    CODE_KEYWORDS,
    DEGREE_WORDS,
    FUNCTION_WORDS,
    IDENTIFIER_TYPE_WORDS,
    KOREAN_QUESTION_WORD_PATTERN,
    QUERY_FILLER_WORDS,
)
from app.evidence.text.tokenizer import CJK_CHARACTERS, CJK_RUN_PATTERN, count_words, tokenize_text

_MAX_SUBQUERIES = 6
_MAX_COMPARED_ITEM_WORDS = 7
_MAX_SUBJECT_WORDS = 5
_MAX_FOLLOW_UP_KEYWORDS = 3
_MAX_FOREIGN_FUNCTION_WORD_LENGTH = 3
_COMBINING_MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff\u0e01-\u0e4e"
_LETTER_REGEX = rf"(?:[^\W{CJK_CHARACTERS}]|[{_COMBINING_MARKS}])"
_WORD_PATTERN = re.compile(
    rf"[{CJK_CHARACTERS}]+|(?:(?<![\w-])--?)?{_LETTER_REGEX}+(?:(?:[-./]|(?<=\d),(?=\d)){_LETTER_REGEX}+)*[+#]*"
)
_INTERROGATIVE_REGEX = r"(?:what|which|who|how|why|when|where|is|are|does|do|did|can|could|should)\b"
_REQUEST_PATTERN = re.compile(
    r"(?:please |then |also |and )?"
    r"(?:explain|describe|compare|list|summari[sz]e|analy[sz]e|evaluate|identify)\b"
    rf"|{_INTERROGATIVE_REGEX}",
    re.IGNORECASE,
)
_QUESTION_SEPARATOR_PATTERN = re.compile(
    r"(?:,? and|;) (?=(?:what|how|why|when|where|which|who) "
    r"(?:is|are|was|were|do|does|did|can|should|many|much)\b)"
    r"|, and (?=(?:is|are|was|were|do|does|did|can) (?:[A-Z]|(?:the|it|there|we|they) ))"
    r"|(?<=[？；])",
)
# "It" in "Is it possible to" and "this" in "this year" refer to nothing.
_PRONOUN_PATTERN = re.compile(
    r"\b(?:it(?! (?:is )?(?:possible|allowed|permitted|necessary|ok|okay|true|safe) (?:to|that|for|if)\b)"
    r"|this(?! (?:year|month|week|quarter)\b)|its|they|them|their|he|she|his|her|these|those|one)\b",
    re.IGNORECASE,
)
# "What is a lease?" is self-contained, whereas "What is the price?" is not.
_DEFINITION_QUESTION_PATTERN = re.compile(r"What (?:is|are) (?:an? )?[\w-]+\?")
_COMPARISON_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:differences?|similarities|distinction|trade-?offs?|choose|unterschiede?) "
        r"(?:between|zwischen) (.+)",
        r"^(?:please )?(?:compare(?: and contrast)?|comparison of) (.+)",
        r"^how (?:do|does|is|are) (.+ (?:differs?|different|compared?) (?:from|to|with) .+)",
        r"^how (?:do|does) (.+) (?:differ|compare)$",
        r"^(?:.*[:,] |(?:when )?should (?:i|we) (?:use|choose) )?(.+ (?:vs\.?|versus) .+)",
        r"^(?:请?比较)?(.+?[和与跟].+?)(?:之间)?(?:有什么|有何|有哪些|的)(?:区别|不同|差异|异同)",
        r"^(.+と.+)の違い",
    )
]
_ITEM_SEPARATOR_PATTERN = re.compile(
    r",? (?:and|und|or|vs\.?|versus|(?:differs?|different|compared?) (?:from|to|with)) |, |[和与跟、と]",
    re.IGNORECASE,
)
_PURPOSE_PHRASE_PATTERN = re.compile(r"the (?:role|purpose|point|function|job|idea) of")
# Spellings unique to code identifiers: "--depth", "work_mem", "os.walk", "KeepAlive", "VACUUM", "C++".
_IDENTIFIER_PATTERN = re.compile(r"\A-|_|[a-z]{2}\.[a-zA-Z]{2}|[a-z][A-Z]|\A[A-Z]{2,}\Z|[+#]\Z")
# Has a digit, and no lowercase word as in "15-year-old".
_CODE_PATTERN = re.compile(
    r"(?=.*\d)(?!.*\d-[a-z]{3})[A-Za-z\d]+(?:[-./][A-Za-z\d]+)+|[A-Za-z]+\d\w*", re.ASCII
)
_QUALIFIER_PATTERN = re.compile(r"(?<=\S) (?:in|for|when|regarding|as) (?=\S+)|[:;(] ")


class QueryWord(NamedTuple):
    """A word as written in the question. `is_topical` is False if it belongs only to the phrasing."""

    text: str
    start: int
    is_topical: bool

    @property
    def is_identifier(self) -> bool:
        return bool(_IDENTIFIER_PATTERN.search(self.text))

    @property
    def is_code(self) -> bool:
        """Whether the word is a reference number or a version, which only matches whole: WC-2137-B, 1.2."""
        return bool(_CODE_PATTERN.fullmatch(self.text))


def extract_content_words(question: str, allow_empty: bool = False) -> list[QueryWord]:
    """Return the words of `question` without its function words.

    If none is topical and `allow_empty` is False, all of them count as topical.
    """
    words = [
        segment
        for word in _WORD_PATTERN.finditer(question)
        for segment in _segment_word(word)
        if tokenize_text(segment.text)
    ]
    lowercase_words = [word.text.lower() for word in words]
    # The lists of other languages include nouns and verbs, so only their short words are dropped.
    foreign_words = find_foreign_stop_words(lowercase_words)
    function_words = (
        {word for word in foreign_words if len(word) <= _MAX_FOREIGN_FUNCTION_WORD_LENGTH}
        if foreign_words
        else FUNCTION_WORDS
    )
    has_lowercase_words = any(word.text.islower() for word in words)
    content = []
    for index, (word, lowercase_word) in enumerate(zip(words, lowercase_words, strict=True)):
        preceding_text = question[max(0, word.start - 4) : word.start].rstrip()
        starts_sentence = not index or preceding_text[-1:] in (".", "?", "!", ":", "")
        is_entity = (
            has_lowercase_words
            and not starts_sentence
            and len(lowercase_word) > 1
            and word.text != lowercase_word
        )
        # In "the with statement" or "`in`", a function word is the topic.
        is_literal = preceding_text[-1:] in ('"', "`", "“") or (
            index > 0 and lowercase_words[index - 1] in ("the", "a", "an") and lowercase_word in CODE_KEYWORDS
        )
        if is_entity or is_literal or lowercase_word not in function_words:
            is_filler = (
                lowercase_word in QUERY_FILLER_WORDS
                or lowercase_word in foreign_words
                or KOREAN_QUESTION_WORD_PATTERN.fullmatch(lowercase_word)
                or _PURPOSE_PHRASE_PATTERN.fullmatch(" ".join(lowercase_words[index - 1 : index + 2]))
                or (index > 0 and lowercase_word in IDENTIFIER_TYPE_WORDS and words[index - 1].is_identifier)
                or (index > 0 and lowercase_words[index - 1] == "how" and lowercase_word in DEGREE_WORDS)
                or (
                    lowercase_words[:2] == ["how", "long"] and lowercase_words[index:] in (["last"], ["take"])
                )
            )
            is_topical = word.is_topical and (is_entity or is_literal or not is_filler)
            content.append(word._replace(is_topical=is_topical))
    if allow_empty or any(word.is_topical for word in content):
        return content
    return [word._replace(is_topical=True) for word in content or words]


def _segment_word(match: re.Match[str]) -> list[QueryWord]:
    """Split a Chinese or Japanese run, which has no spaces, at its function words. Return any other word
    whole.
    """
    if not CJK_RUN_PATTERN.match(match[0]):
        return [QueryWord(match[0], match.start(), True)]
    lookbehind_length = min(1, match.start())
    masked_text = CJK_FUNCTION_WORD_PATTERN.sub(
        lambda function_word: " " * len(function_word[0]),
        match.string[match.start() - lookbehind_length : match.end()],
    )
    words = []
    for run in CJK_RUN_PATTERN.finditer(masked_text, lookbehind_length):
        start = match.start() - lookbehind_length + run.start()
        # Terms are character bigrams, so a single character matches only together with the next one.
        word_text = match.string[start : min(match.end(), start + max(2, len(run[0])))]
        words.append(QueryWord(word_text, start, len(run[0]) > 1))
    return words


def select_word_bigrams(document_frequencies: Sequence[int]) -> set[int]:
    """Return the indexes of the overlapping character bigrams that are words, from their
    `document_frequencies`.

    The other bigrams cross a word boundary, which makes them rare but not informative.
    """
    best: list[tuple[float, set[int]]] = [(0.0, set()), (0.0, set())]
    for index, count in enumerate(document_frequencies):
        score, selected_indexes = best[-2]
        best = [
            best[-1],
            max(best[-1], (score + math.log(1.5 + count), selected_indexes | {index}), key=itemgetter(0)),
        ]
    return best[-1][1]


def extract_keywords(question: str, allow_empty: bool = False) -> list[str]:
    """Return the topical words of `question`, as written and deduplicated."""
    keywords_by_key: dict[str, str] = {}
    for word in extract_content_words(question, allow_empty):
        if word.is_topical:
            keywords_by_key.setdefault(word.text.casefold(), word.text)
    return list(keywords_by_key.values())


def split_query(question: str) -> list[str]:
    """Return the subqueries of `question`, or an empty list if it has only one.

    Each subquery is usable as a heading and as a retrieval query.
    """
    questions = _split_questions(question)
    subqueries = [
        subquery
        for single_question in questions
        for subquery in _extract_compared_items(single_question) or [single_question]
        if extract_keywords(subquery)
    ]
    unique_subqueries = list({subquery.casefold(): subquery for subquery in subqueries}.values())
    return unique_subqueries[:_MAX_SUBQUERIES] if len(unique_subqueries) > 1 else []


def _split_questions(text: str) -> list[str]:
    """Return the separate questions and requests in `text`, or `text` itself if it has none."""
    lines = [" ".join(line.split()).lstrip("-*• ") for line in re.split(r"\n(?![a-z])", text)]
    sentences = [line[start:end] for line in lines for start, end in find_sentence_spans(line)]
    questions: list[str] = []
    for sentence in sentences:
        sentence = re.sub(r"\A(?:\d[.)] |(?:And|Also|So|Finally|Additionally|Furthermore),? )", "", sentence)
        if (
            questions
            and sentence.endswith("?")
            and " or " in sentence
            and not re.search(rf"(?i)\b{_INTERROGATIVE_REGEX}", sentence)
        ):
            questions[-1] += f" {sentence}"  # "Which is older? A or B?"
        elif sentence.endswith(("?", "？")) or _REQUEST_PATTERN.match(sentence):
            clauses = [
                clause.strip() for clause in _QUESTION_SEPARATOR_PATTERN.split(sentence) if clause.strip()
            ]
            question_mark = "?" if sentence.endswith("?") else ""
            questions += [_capitalize_request(clause.rstrip("?；")) + question_mark for clause in clauses]
    if len(questions) < 2:
        return questions or [" ".join(text.split())]
    context = sentences[0] if not sentences[0].startswith(questions[0][:-1]) else questions[0]
    return [_append_subject(question, context) for question in questions]


def _capitalize_request(clause: str) -> str:
    return clause[0].upper() + clause[1:] if _REQUEST_PATTERN.match(clause) else clause


def refers_to_context(question: str) -> bool:
    """Return whether `question` needs an earlier subject, because it has a pronoun or no topic."""
    return bool(_PRONOUN_PATTERN.search(question)) or not extract_keywords(question, allow_empty=True)


def rewrite_follow_up(follow_up: str, parent_question: str) -> str:
    """Append the subject of `parent_question` to a short `follow_up` that depends on it.

    A longer question most likely contains the antecedent of its own pronouns.
    """
    is_short = (
        len([word for word in extract_keywords(follow_up) if word.lower() not in FUNCTION_WORDS])
        <= _MAX_FOLLOW_UP_KEYWORDS
    )
    return _append_subject(follow_up, parent_question) if is_short else follow_up


def _append_subject(question: str, context: str) -> str:
    """Append keywords of `context` to a `question` such as "Why is it slow?", which lacks a subject."""
    question_keywords = extract_keywords(question)
    if not _PRONOUN_PATTERN.search(question) and (
        len(question_keywords) > 1 or _DEFINITION_QUESTION_PATTERN.fullmatch(question)
    ):
        return question
    subject = [
        word
        for word in extract_keywords(context)
        if word not in question_keywords and not _PRONOUN_PATTERN.fullmatch(word)
    ]
    return f"{question} ({' '.join(subject[:_MAX_SUBJECT_WORDS])})" if subject else question


def _extract_compared_items(question: str) -> list[str]:
    """Return the items that `question` compares, or an empty list if it is not a comparison."""
    stripped_question = question.rstrip("?？.。 ")
    for pattern in _COMPARISON_PATTERNS:
        if match := pattern.search(stripped_question[:400]):
            items = _ITEM_SEPARATOR_PATTERN.split(match[1])
            if len(items) == 1:
                items = re.split(" (?:with|to) ", match[1], maxsplit=1)
            items = [item.strip() for item in [*items[:-1], _QUALIFIER_PATTERN.split(items[-1])[0]]]
            if len(items) > 1 and all(0 < count_words(item) <= _MAX_COMPARED_ITEM_WORDS for item in items):
                return _prefix_command([re.sub(r"\A(?:an?|the) ", "", item) for item in items])
    return []


def _prefix_command(items: list[str]) -> list[str]:
    """Prefix each option with the first item's command, as in "git reset --soft and --hard"."""
    command, option, _ = items[0].partition(" -")
    return [f"{command} {item}" if option and item.startswith("-") else item for item in items]
