"""The fake LLM's completions for each system. Like the tests' fake, it copies words from its prompt."""

import json
import re

from benchmarks.speed.questions import SEARCHES
from tests.fakes import llm as fake_llm

REPORT_WORDS = 1200
SUMMARY_WORDS = 200
_SENTENCE_PATTERN = re.compile(r"(?:^|(?<=[.:] ))[ ]*([A-Z][^\n|`]{30,400}?[a-z)]\.)(?=\s|$)", re.M)


def get_queries(prompt):
    """Return the plan's queries. A suffix on the question, such as "(7)", is appended to each to defeat
    caches.
    """
    question = next(question for question in SEARCHES if question in prompt)
    suffix = re.match(r"(?: \(\d+\))?", prompt.partition(question)[2])[0]
    return [search + suffix for search in SEARCHES[question]]


def _build_plan(call):
    sub_questions = [{"question": search, "query": search} for search in get_queries(call.user)]
    return {"brief": call.get_json_value("Question"), "angles": sub_questions}


def _build_analysis(call):
    findings = [
        {"angle": 1 + index % 4, "text": match[1], "cites": [passage.id]}
        for index, passage in enumerate(call.passages)
        if (match := _SENTENCE_PATTERN.search(passage.text))
    ]
    max_findings = int(re.search(r"at most (\d+) findings", call.prompt_suffix)[1])
    return {"findings": findings[:max_findings], "conflicts": [], "gaps": []}


def _build_section(call):
    """Write as many words as the prompt requests, repeating sentences when the passages run out."""
    remaining_words = int(re.search(r"at most (\d+) words", call.prompt_suffix)[1])
    copied = [
        (text, passage.id) for passage in call.passages for text in _SENTENCE_PATTERN.findall(passage.text)
    ]
    sentences = []
    for prefix in "", "Again, ", "Once more, ", "In short, ":
        for text, label in copied:
            if (words := len((prefix + text).split())) <= remaining_words:
                remaining_words -= words
                sentences.append({"text": prefix + text, "cites": [label]})
    return fake_llm.build_section(*sentences)


_CITEWELL_SCRIPT = fake_llm.ScriptedLlm(
    plan=_build_plan, analysis=_build_analysis, section=_build_section
).script


def _generate_sentences(prompt, word_count):
    words = re.findall(r"[A-Za-z]{2,}", prompt[-20_000:])
    words = (words * (word_count // len(words) + 1))[:word_count]
    return [" ".join(words[offset : offset + 20]).capitalize() + "." for offset in range(0, word_count, 20)]


def _build_report(prompt):
    return "# Report\n\n" + "\n\n".join(
        f"{line} [1]" for line in _generate_sentences(prompt, REPORT_WORDS - 60)
    )


def _build_summary(prompt):
    return "\n".join(f"- {line}" for line in _generate_sentences(prompt, SUMMARY_WORDS))


def _build_findings(prompt):
    sources = list(dict.fromkeys(re.findall(r"src-[0-9a-f]{6,}", prompt)))
    findings = [
        {"content": line, "confidence": "high", "source_ids": [source]}
        for line, source in zip(_generate_sentences(prompt, 100), sources, strict=False)
    ]
    return {"findings": findings, "gaps": [], "quality_updates": []}


def _build_sub_queries(prompt):
    queries = [{"query": query, "rationale": "", "priority": 1} for query in get_queries(prompt)]
    return {"research_brief": queries[0]["query"], "sub_queries": queries}


# Keyed by a phrase of the prompt. Each completion causes the least further work in its system.
_PEER_SCRIPT = {
    "This task involves researching": lambda _: {"server": "Agent", "agent_role_prompt": "You research."},
    "search queries to research": lambda prompt: get_queries(prompt)[1:],
    "research query analyst": lambda _: {"needs_clarification": False, "inferred_constraints": {}},
    "research planning assistant": _build_sub_queries,
    "research quality supervisor": lambda _: {"quality_assessment": "Good.", "proceed": True},
    "evaluating search results": lambda _: {"sufficient": True, "assessment": "Enough."},
    "You are a research analyst": _build_findings,
    "research quality analyst": lambda _: {"contradictions": []},
    "You are a research synthesizer": _build_report,
    "the following content": _build_summary,
    "You research.": _build_report,
}


def complete_citewell_prompt(system, user):
    call = fake_llm.LlmCall(system, user, None)
    return json.dumps(_CITEWELL_SCRIPT[call.task](call))


def complete_peer_prompt(prompt):
    completion = next(write for phrase, write in _PEER_SCRIPT.items() if phrase in prompt[:600])(prompt)
    return completion if isinstance(completion, str) else json.dumps(completion)
