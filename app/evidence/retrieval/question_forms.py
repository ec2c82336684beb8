"""Recognizes the questions that the best passage alone does not answer: summaries, lists and "the latest"."""

import re

from app.evidence.retrieval.query_analysis import extract_keywords

_SUMMARY_PATTERN = re.compile(
    r"\b(?:summar(?:y|ies|i[sz]e)|sum up|tl;?dr|gist|overview|recap"
    r"|(?:main|key|important) (?:points?|findings|ideas|takeaways|conclusions)"
    r"|(?<=what )(?:is|are|does|do)(?= (?:this|these|the) .{0,40}(?:about|say)\W*\Z)"
    r"|zusammenfass\w+|fass\w*(?=.* zusammen)|zusammen|r[eé]sum(?:[eé]z?|er|en|ir|a)\b(?= )"
    r"|резюмир\w+|кратко\w*|перескаж\w+)\b|总结|概括|摘要|要約|요약\w*",
    re.IGNORECASE,
)
# Words that refer to the sources as a whole, or to the form of the summary.
_SUMMARY_FRAME_PATTERN = re.compile(
    r"\b(?:this|these|attached) \w+\W*\Z"
    r"|\b(?:(?:do[ck]ument|doc|file|fichier|text|report|page|paper|article|pdf|collection|attach|upload|content"
    r"|brief|short|quick|write|say|sentence|bullet|point|word|few|everything|executive|whole|документ|текст)"
    r"(?:s|e|o|ly|ed|ment|а)?|ce|est[ea]|dieses|das|этот|этого)\b|\b\d{1,3}\b|[这那本该][份个篇]?|文[档件章]|内容|문서\w*",
    re.IGNORECASE,
)
_LIST_COMMAND_REGEX = (
    r"\A(?:please |(?:can|could) you )?(?:list|enumerate|liste\w*|lista|перечисли\w*)\b|\blist of\b"
    r"|\b(?:show|give|find|name|get|what are|who are)(?: me)? (?:all|every)\b|列出|列举"
)
LIST_COMMAND_PATTERN = re.compile(_LIST_COMMAND_REGEX, re.IGNORECASE)
# These questions may also have a single answer.
LIST_QUESTION_PATTERN = re.compile(
    rf"{_LIST_COMMAND_REGEX}|\b(?:all|every|which|who|how many|alle|welche|tou(?:te)?s|tod[oa]s|все|какие)\b"
    "|所有|全部|哪些",
    re.IGNORECASE,
)
LATEST_PATTERN = re.compile(
    r"\b(?:latest|newest|most recent|current(?:ly)?|now|today|up[- ]to[- ]date|in force|neueste\w*|aktuell\w*"
    r"|actu[ae]l\w*|derni[eè]re? version|[uú]ltima versi[oó]n|последн\w+|действующ\w+)\b|最新|现行|최신",
    re.IGNORECASE,
)


def extract_summary_subject(question: str) -> list[str] | None:
    """Return the words that name what `question` asks to summarize, or None if it asks for no summary.

    The list is empty for "Summarise this document".
    """
    if not _SUMMARY_PATTERN.search(question) or question.lower().startswith("how "):
        return None
    subject = _SUMMARY_FRAME_PATTERN.sub(" ", _SUMMARY_PATTERN.sub(" ", question))
    return extract_keywords(subject, allow_empty=True)
