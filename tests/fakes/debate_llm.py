"""Scripted LLM output for a debate: sentences are copied from the prompt by keyword, and votes are fixed."""

import re

MONEY_REGEX = r"\$[\d,.]*\d(?:M| million)?"
METRIC_PATTERNS = {
    "round": rf"raised a (?P<of>[\w-]+) round of (?P<amount>{MONEY_REGEX})",
    "raising": rf"raising (?P<amount>{MONEY_REGEX})",
    "post_money": rf"post-money valuation of (?P<amount>{MONEY_REGEX})",
    "annual_revenue": rf"annual recurring revenue of (?P<amount>{MONEY_REGEX})",
    "cash": rf"(?P<amount>{MONEY_REGEX}) of cash",
    "monthly_burn": rf"monthly burn is (?P<amount>{MONEY_REGEX})",
}
AGENTS_BY_FOCUS = {"the founders": "search", "what outsiders": "sentiment", "traction": "valuation"}


def find_sentences(call, pattern):
    """Return the sentences of the prompt's passages that match `pattern`, each citing its passage."""
    return [
        {"text": sentence, "cites": [passage.id]}
        for passage in call.passages
        for sentence in re.split(r"(?<=\.)\s+|\n+", passage.text)
        if re.search(pattern, sentence)
    ]


def build_score(call, pattern, score):
    """Return the first sentence that matches `pattern` with `score` attached, or None."""
    return next((sentence | {"score": score} for sentence in find_sentences(call, pattern)), None)


def generate_founders(call):
    names = dict.fromkeys(re.findall(r"(\w+ \w+), co-founder", call.user))
    people = [
        {
            "name": name,
            "background": find_sentences(call, name)[:2],
            "relevance": build_score(call, name, 8 - 3 * index),
            "commitment": build_score(call, "full-time", 7),
        }
        for index, name in enumerate(names)
    ]
    return {"founders": people, "complementarity": build_score(call, "co-founder", 6)}


def generate_product(call):
    competitors = [sentence | {"name": "ChillGuard"} for sentence in find_sentences(call, "ChillGuard")[:1]]
    return {
        "product": find_sentences(call, "makes|price")[:3],
        "competitors": competitors,
        "market": find_sentences(call, "market for")[:1],
        "bandwagon_risk": build_score(call, "ChillGuard", 3),
        "defensibility": build_score(call, "patent", 4),
    }


def generate_themes(call):
    opinions = find_sentences(call, "saved|false alarm")
    themes = [
        sentence | {"tone": "positive" if "saved" in sentence["text"] else "negative"}
        for sentence in opinions
    ]
    return {"themes": themes, "sentiment": build_score(call, "saved", 6)}


def generate_metrics(call):
    metrics = [
        sentence | {"kind": kind, "of": None} | re.search(pattern, sentence["text"]).groupdict()
        for kind, pattern in METRIC_PATTERNS.items()
        for sentence in find_sentences(call, pattern)
    ]
    traction = find_sentences(call, "customer")[:3]
    return {
        "figures": metrics,
        "investors": [],
        "traction": traction,
        "traction_score": build_score(call, "customers", 6),
    }


def generate_checks(call):
    return {"checks": []}


def get_agent(call):
    return next(agent for text, agent in AGENTS_BY_FOCUS.items() if f"Your angle: {text}" in call.user)


def get_message_ids(call):
    """Return the IDs of the other agents' messages in the prompt."""
    return re.findall(r"^(m\d+): ", call.user, re.M)


def find_fact_id(call, text):
    """Return the ID of the first fact that contains `text`, or else that of the first fact."""
    match = re.search(rf"^(f\d+) .*{text}", call.user, re.M)
    return match[1] if match else "f1"


def build_argument(call, vote):
    if vote == "GO":
        return {
            "text": "The founders know this buyer from the inside.",
            "facts": [find_fact_id(call, "previously")],
        }
    return {
        "text": "The case leans on revenue that is not confirmed.",
        "facts": [find_fact_id(call, "revenue")],
    }


def build_ballot(call, vote, changed_because=(), rebuts=None):
    return {
        "arguments": [build_argument(call, vote) | {"rebuts": rebuts}],
        "vote": vote,
        "changed_because": list(changed_because),
        "would_change": "Bank statements that show the revenue.",
    }


def script_votes(**votes):
    """Return a script function in which each agent always casts its vote from `votes`."""
    return lambda call: build_ballot(call, votes[get_agent(call)])


def vote_with_one_change(call):
    """Vote NOGO, except that the search agent votes GO until it has received the other agents' messages."""
    if get_agent(call) != "search":
        return build_ballot(call, "NOGO")
    if not get_message_ids(call):
        return build_ballot(call, "GO")
    return build_ballot(call, "NOGO", changed_because=[find_fact_id(call, "revenue")])


def script_ruling(vote):
    """Return a script function in which the judge rules `vote`."""
    return lambda call: {
        "grounds": [build_argument(call, vote)],
        "vote": vote,
        "would_change": "Audited accounts.",
    }


def generate_reasons(call):
    verdict = re.search(r"The verdict: (\w+)", call.user)[1]
    return {
        "reasons": [build_argument(call, verdict)],
        "risks": [
            {"text": "There is little time to close a round.", "facts": [find_fact_id(call, "cash lasts")]}
        ],
        "would_change": ["Bank statements that show the revenue."],
        "questions": ["How do you count recurring revenue?"],
    }


SCRIPT = {
    "founders": generate_founders,
    "product": generate_product,
    "themes": generate_themes,
    "figures": generate_metrics,
    "checks": generate_checks,
    "reasons": generate_reasons,
    "arguments": vote_with_one_change,
    "grounds": script_ruling("NOGO"),
}
