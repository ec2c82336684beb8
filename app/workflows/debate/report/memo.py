"""Builds the sections of the investment memo, in reading order."""

from collections.abc import Mapping, Sequence

from app.reports.model import Block, Line, Section, build_list_section
from app.schemas.debate import Channel, Score
from app.schemas.results import Claim
from app.workflows.common.claims import build_verbatim_claim
from app.workflows.common.report_sections import MAX_LABEL_WORDS, truncate_words
from app.workflows.debate.agents.orchestrator import Deliberation, VerifiedJudgement
from app.workflows.debate.agents.voting import JUDGE_NAME, VotingPanel
from app.workflows.debate.pitch_deck.claim_review import DeckClaim

MAX_DECK_ROWS = 40
MAX_FACTS_PER_REASON = 2
MAX_CELL_WORDS = 70
CHANNEL_LABELS = {"news": "News", "hackernews": "Hacker News", "reddit": "Reddit", "x": "X"}
_STATE_ORDER = ["contradicted", "corroborated", "self_reported", "unknown"]


def describe_decision(panel: VotingPanel) -> str:
    votes = [turn.vote for turn in panel.get_latest_turns().values()]
    round_phrase = (
        f"after {panel.round_count} round{'s' if panel.round_count > 1 else ''} of debate"
        if panel.round_count
        else "in a blind vote"
    )
    if not votes:
        return "A judge ruled on the three analyses, with no debate."
    if panel.has_consensus():
        return f"All three agents agreed {round_phrase}."
    tally = ", ".join(
        f"{votes.count(vote)} {vote or 'abstaining'}" for vote in ("GO", "NOGO", None) if vote in votes
    )
    decision_phrase = "a judge decided" if panel.turns[-1].agent == JUDGE_NAME else "the majority decided"
    return f"The agents did not agree {round_phrase} ({tally}), so {decision_phrase}."


def build_memo_sections(
    deliberation: Deliberation, claims_to_verify: Sequence[Claim], questions: list[str]
) -> list[Section]:
    panel = deliberation.panel
    dissenting_agents = [
        turn.agent
        for turn in panel.get_latest_turns().values()
        if turn.vote not in (deliberation.verdict, None)
    ]
    dissent = (
        [Block("paragraph", [Line(f"Against the verdict: {' and '.join(dissenting_agents)}.")])]
        if dissenting_agents
        else []
    )
    seen_texts: set[str] = set()
    return [
        Section("Reasons", _build_judgement_blocks(deliberation.reasons, seen_texts)),
        Section("Scores", [_build_score_table(deliberation.scores, panel)]),
        Section("Risks", _build_judgement_blocks(deliberation.risks, seen_texts)),
        Section("Dissent", dissent + _build_judgement_blocks(deliberation.dissent, seen_texts)),
        *build_list_section("What would change the verdict", deliberation.would_change),
        Section("Verify first", [Block("list", [Line(claim.text, claim) for claim in claims_to_verify])]),
        *build_list_section("Questions for the founders", questions),
    ]


def build_evidence_sections(deliberation: Deliberation) -> list[Section]:
    return [
        Section(
            topic.heading, [Block("list", [Line(text, c) for text, c in {c.text: c for c in claims}.items()])]
        )
        for topic, claims in deliberation.claims_by_topic.items()
    ]


def _build_judgement_blocks(judgements: Sequence[VerifiedJudgement], seen_texts: set[str]) -> list[Block]:
    """Return blocks for each judgement and its facts not in `seen_texts`, and add those to that set."""
    blocks = []
    for judgement, facts in judgements:
        claims = [
            claim
            for fact in facts[:MAX_FACTS_PER_REASON]
            for claim in fact.claims
            if claim.text not in seen_texts
        ]
        titles = {passage.source_id: passage.title for fact in facts for passage in fact.passages}
        seen_texts.update(claim.text for claim in claims)
        blocks.append(Block("paragraph", [Line(judgement.text, judgement)]))
        blocks.append(Block("list", [Line(_format_fact(claim, titles), claim) for claim in claims]))
    return blocks


def _format_fact(claim: Claim, titles: Mapping[str, str]) -> str:
    if claim.checks != ["verbatim"]:
        return claim.text
    return f"{truncate_words(titles[claim.citations[0].source_id], MAX_LABEL_WORDS)}: “{claim.text}”"


def _build_score_table(scores: Mapping[str, Score], panel: VotingPanel) -> Block:
    reasons = {claim.text: claim for fact in panel.fact_store.facts.values() for claim in fact.claims}
    rows = []
    for name, score in scores.items():
        label = (name[0].upper() + name[1:]).replace("_", " ") + (
            " (high is bad)" if name == "bandwagon_risk" else ""
        )
        value = "unknown" if score.value is None else f"{score.value:g}"
        rows.append(
            Line(
                label,
                reasons.get(score.reason or ""),
                (label, value, score.reason or score.formula or "No evidence."),
            )
        )
    return Block("table", rows, columns=("Score", "Out of 10", "Basis"))


def build_deck_section(deck_claims: Sequence[DeckClaim]) -> Section:
    rows = []
    for claim in sorted(deck_claims, key=lambda claim: _STATE_ORDER.index(claim.state))[:MAX_DECK_ROWS]:
        evidence_text = " ".join(
            build_verbatim_claim(passage).text for passage in claim.evidence_passages[:1]
        )
        cells = (
            claim.text,
            claim.state.replace("_", "-"),
            truncate_words(evidence_text, MAX_CELL_WORDS) or "–",
        )
        citations = claim.to_deck_check().citations[:2]
        rows.append(Line(claim.text, Claim(text=claim.text, citations=citations, checks=["verbatim"]), cells))
    blocks = [Block("table", rows, columns=("The deck says", "State", "Another source says"))]
    if len(deck_claims) > len(rows):
        blocks.append(
            Block(
                "uncited",
                [Line(f"{len(deck_claims) - len(rows)} more claims are marked in the result's deck checks.")],
            )
        )
    return Section("The deck's claims", blocks)


def build_mentions_block(channels: Mapping[str, Channel]) -> Block:
    channel_summaries = []
    for name, channel in channels.items():
        if channel.mentions is not None:
            dates = " to ".join(dict.fromkeys(str(day) for day in (channel.first, channel.last) if day))
            channel_summaries.append(
                f"{CHANNEL_LABELS[name]} {channel.mentions}" + (f" ({dates})" if dates else "")
            )
    text = (
        f"Mentions found: {', '.join(channel_summaries)}."
        if channel_summaries
        else "No news or social source was available."
    )
    if not any(channel.mentions for channel in channels.values()):
        text += " Silence about a young company is unknown, not negative."
    return Block("uncited", [Line(text)])
