"""Builds the result of a debate from the company evidence and, if there was one, the deliberation."""

from typing import Literal

from app.engine.context import Context
from app.evidence.conflicts.detection import find_conflicts
from app.evidence.numeric import parse_numbers
from app.reports import markdown
from app.reports.model import Block, Line, Report, Section, build_list_section
from app.schemas.debate import DebateResult, Dissent, Position
from app.schemas.report_tree import RunOutput
from app.schemas.requests import DebateRequest
from app.schemas.results import Claim, Conflict, Coverage, Finding, Gap
from app.workflows.common import report_sections
from app.workflows.common.claims import build_verbatim_claim
from app.workflows.common.ocr_citations import mark_ocr_citations
from app.workflows.common.source_fetcher import SourceFetcher
from app.workflows.common.unread_files import UnreadFiles
from app.workflows.debate.agents.orchestrator import Deliberation
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.company.topics import FUNDING, PRODUCT, SENTIMENT, TEAM, Topic
from app.workflows.debate.pitch_deck.claim_review import DeckClaim
from app.workflows.debate.report import dossier, memo

MAX_CLAIMS_TO_VERIFY = 5
MAX_CONFLICTS = 8
OPTIONAL_PROVIDER_LABELS = {
    "crunchbase": "Crunchbase",
    "hackernews": "Hacker News",
    "reddit": "Reddit",
    "x": "X",
}
LLM_REQUIRED_MESSAGE = "A verdict needs a model, and none is set. This is a dossier of what the sources say."
NO_EVIDENCE_MESSAGE = "Nothing is known of the team or of the product."
NOTHING_VERIFIED_MESSAGE = "The model gave nothing on the team or the product that passed the checks."


class DebateResultBuilder:
    """Assembles a `DebateResult`, whose report is a memo if there is a verdict and a dossier otherwise."""

    def __init__(
        self,
        context: Context,
        request: DebateRequest,
        fetcher: SourceFetcher,
        evidence: CompanyEvidence,
        deck_claims: list[DeckClaim],
        deliberation: Deliberation | None,
        unread_files: UnreadFiles,
    ) -> None:
        self._unread_files = unread_files
        self._context = context
        self._request = request
        self._fetcher = fetcher
        self._evidence = evidence
        self._deck_claims = deck_claims
        self._deliberation = deliberation
        self._decision = deliberation if deliberation and deliberation.verdict else None
        self._topic_passages = (
            dossier.select_topic_passages(evidence)
            if evidence.passages
            else {topic: [] for topic in evidence.passages_by_topic}
        )
        verbatim_claims = {
            topic: list(map(build_verbatim_claim, passages))
            for topic, passages in self._topic_passages.items()
        }
        self._claims_by_topic = self._decision.claims_by_topic if self._decision else verbatim_claims
        self._contradicted_claims = [claim for claim in deck_claims if claim.state == "contradicted"]
        self._self_reported_only = bool(evidence.passages) and not any(
            map(evidence.is_independent, evidence.passages)
        )
        self._partial_reasons = [
            *(deliberation.partial_reasons if deliberation else []),
            *fetcher.describe_failures(request.urls),
            *unread_files.describe_gaps(has_open_question=not evidence.passages),
        ]

    def build_result(self) -> RunOutput[DebateResult]:
        context, evidence, deliberation, decision = (
            self._context,
            self._evidence,
            self._deliberation,
            self._decision,
        )
        uncovered_topics = [topic for topic, claims in self._claims_by_topic.items() if not claims]
        questions = self._list_open_questions(uncovered_topics)
        conflicts, claims_to_verify = self._find_conflicts(), self._select_claims_to_verify()
        # A topic can have passages but no claims, if the analysts omitted it or their claims were rejected.
        gap_prefixes = {True: "The analysts established nothing on", False: "Nothing was found on"}
        topic_gaps = (
            f"{gap_prefixes[bool(self._topic_passages[topic])]}: {topic.question}"
            for topic in uncovered_topics
        )
        gaps = list(dict.fromkeys([*self._partial_reasons, *topic_gaps]))
        report = self._build_report(conflicts, claims_to_verify, questions, gaps)
        turns = deliberation.panel.turns if deliberation else []
        final_turns = deliberation.panel.get_latest_turns() if deliberation else {}
        failed_verification = self._get_no_verdict_reason() == NOTHING_VERIFIED_MESSAGE
        tree, claims = report.build_tree(), list(report.iter_claims())
        sources = report_sections.list_cited_sources(report, context.sources)
        result = DebateResult(
            **context.build_result_metadata(),
            outcome="no_evidence"
            if not evidence.passages
            else "partial"
            if self._partial_reasons or failed_verification
            else "complete",
            author=context.llm.model_name if context.llm and decision else "extractive",
            report=markdown.render_markdown(tree, claims, sources).text,
            claims=claims,
            rejected_claims=deliberation.rejected if deliberation else [],
            findings=[
                Finding(content=c.text, citations=c.citations)
                for topic_claims in self._claims_by_topic.values()
                for c in topic_claims
            ],
            gaps=[Gap(description=gap) for gap in gaps],
            conflicts=conflicts,
            coverage=[self._compute_coverage(topic, conflicts) for topic in self._claims_by_topic],
            sources=sources,
            unread=self._fetcher.list_unread_pages() + self._unread_files.list_result_entries(),
            website=evidence.website,
            verdict=decision.verdict if decision else None,
            no_verdict_reason=self._get_no_verdict_reason(),
            firmness=self._compute_firmness(),
            self_reported_only=self._self_reported_only,
            verify_first=[claim.text for claim in claims_to_verify],
            rounds=deliberation.panel.round_count if deliberation else 0,
            consensus_reached=bool(deliberation and deliberation.panel.has_consensus()),
            messages=[
                *(deliberation.analyses if deliberation else []),
                *(turn.to_message() for turn in turns),
            ],
            first_votes=deliberation.panel.get_first_votes() if deliberation else {},
            final_votes={agent: turn.vote for agent, turn in final_turns.items()},
            dissent=[
                Dissent(agent_name=agent, vote=position.vote, arguments=position.arguments)
                for agent, turn in final_turns.items()
                if isinstance(position := turn.to_message().content, Position)
                and position.vote
                and decision
                and position.vote != decision.verdict
            ],
            scores=decision.scores if decision else {},
            open_questions=questions,
            deck_checks=[claim.to_deck_check() for claim in self._deck_claims],
            unavailable_sources=self._list_unavailable_providers(),
            interim=(deliberation.interim if deliberation else {}) if self._request.debug else None,
        )
        return RunOutput(mark_ocr_citations(result, context.sources), tree)

    def _build_report(
        self, conflicts: list[Conflict], claims_to_verify: list[Claim], questions: list[str], gaps: list[str]
    ) -> Report:
        evidence, decision = self._evidence, self._decision
        conflict_sections = report_sections.build_conflict_section(conflicts, self._context.sources)
        if decision:
            title = f"{evidence.name}: {decision.verdict}"
            evidence_sections = memo.build_evidence_sections(decision)
            body = [
                *memo.build_memo_sections(decision, claims_to_verify, questions),
                *conflict_sections,
                memo.build_deck_section(self._deck_claims),
                *evidence_sections,
            ]
            method = (
                f"Written by {decision.panel.analyst_context.prompt_builder.llm.model_name}. "
                "Facts were checked against their passages by code and by the model. "
                "Scores, reasons, risks and votes are the model's judgement."
            )
        else:
            title = f"{evidence.name}: no verdict"
            evidence_sections = dossier.build_dossier_sections(
                evidence, self._topic_passages, self._context.sources
            )
            body = [
                *evidence_sections,
                *conflict_sections,
                memo.build_deck_section(self._deck_claims),
                *build_list_section("Open questions", questions),
            ]
            method = "Passages were sorted by their words and are quoted as they stand."
        if evidence.passages:
            evidence_sections[list(self._claims_by_topic).index(SENTIMENT)].blocks.insert(
                0, memo.build_mentions_block(evidence.channels)
            )
        summary = Section(None, [Block("paragraph", list(map(Line, self._build_summary_lines())))])
        if decision and (product_claims := self._claims_by_topic[PRODUCT][:1]):
            summary.blocks.append(Block("paragraph", [Line(product_claims[0].text, product_claims[0])]))
        fetched_urls = [
            url
            for url in [*self._request.urls, self._request.website]
            if url and url not in self._fetcher.failed_fetches
        ]
        method_lines = self._fetcher.describe_searches(
            self._request.collections, len(fetched_urls), self._unread_files
        )
        if provider_names := self._list_unavailable_providers():
            method_lines[0] += (
                " Not available: "
                f"{', '.join(OPTIONAL_PROVIDER_LABELS.get(name, 'web search') for name in provider_names)}."
            )
        return Report(title, [summary, *body, *build_list_section("Gaps", gaps)], [*method_lines, method])

    def _build_summary_lines(self) -> list[str]:
        if self._decision:
            firmness = str(self._compute_firmness()).replace("moderate", "fairly firm")
            lines = [
                f"The verdict is a {firmness} {self._decision.verdict}.",
                memo.describe_decision(self._decision.panel),
            ]
        else:
            lines = [self._get_no_verdict_reason() or ""]
        if self._self_reported_only:
            reason = "a search failed" if self._fetcher.failed_searches else "no independent source was found"
            lines.append(f"It rests on self-reported evidence: {reason}.")
        if count := len(self._contradicted_claims):
            lines.append(f"Other sources contradict {count} of the deck's claims.")
        return lines + (
            [f"The company is the one at {self._evidence.website}"] if self._evidence.website else []
        )

    def _get_no_verdict_reason(self) -> str | None:
        if self._decision:
            return None
        if not self._evidence.passages:
            return NO_EVIDENCE_MESSAGE
        if not self._deliberation:
            return LLM_REQUIRED_MESSAGE
        if self._deliberation.partial_reasons:
            return self._deliberation.partial_reasons[0]
        return (
            NOTHING_VERIFIED_MESSAGE
            if self._topic_passages[TEAM] or self._topic_passages[PRODUCT]
            else NO_EVIDENCE_MESSAGE
        )

    def _compute_firmness(self) -> Literal["firm", "moderate", "tentative"] | None:
        if not self._decision:
            return None
        panel = self._decision.panel
        has_weak_evidence = (
            self._self_reported_only
            or self._partial_reasons
            or not (self._claims_by_topic[TEAM] and self._claims_by_topic[PRODUCT])
        )
        if has_weak_evidence or (panel.get_latest_turns() and not panel.has_consensus()):
            return "tentative"
        has_contradicted_go = self._decision.verdict == "GO" and self._contradicted_claims
        return (
            "firm"
            if panel.has_consensus() and not panel.round_count and not has_contradicted_go
            else "moderate"
        )

    def _select_claims_to_verify(self) -> list[Claim]:
        """Return the self-reported or contradicted claims behind the verdict, then those with financial
        numbers.
        """
        if not self._decision:
            return []
        decisive_facts = [fact for _, facts in self._decision.reasons for fact in facts]
        financial_texts = {
            claim.text for claim in self._claims_by_topic[FUNDING] if parse_numbers(claim.text)
        }
        financial_facts = [
            fact for fact in self._decision.panel.fact_store.facts.values() if fact.text in financial_texts
        ]
        unconfirmed_claims: dict[object, Claim] = {}
        for fact in decisive_facts + financial_facts:
            if fact.provenance in ("self-reported", "contradiction"):
                values = tuple(number.value for number in parse_numbers(fact.claims[0].text))
                # deduplicate by numeric values
                unconfirmed_claims.setdefault(values or fact.text, fact.claims[0])
        return list(unconfirmed_claims.values())[:MAX_CLAIMS_TO_VERIFY]

    def _list_open_questions(self, uncovered_topics: list[Topic]) -> list[str]:
        if self._decision and self._decision.questions:
            return self._decision.questions
        conflict_questions = [
            f"Other sources differ from the deck. What is right? The deck says: {c.text}"
            for c in self._contradicted_claims
        ]
        return conflict_questions + [topic.question for topic in uncovered_topics]

    def _find_conflicts(self) -> list[Conflict]:
        deck_conflicts = [(claim.passage, *claim.evidence_passages) for claim in self._contradicted_claims]
        sides = [*deck_conflicts, *(conflict.sides for conflict in find_conflicts(self._evidence.passages))]
        return report_sections.deduplicate_conflicts(
            [Conflict(claims=list(map(build_verbatim_claim, passages))) for passages in sides]
        )[:MAX_CONFLICTS]

    def _compute_coverage(self, topic: Topic, conflicts: list[Conflict]) -> Coverage:
        if citations := [citation for claim in self._claims_by_topic[topic] for citation in claim.citations]:
            is_disputed = any(report_sections.overlaps_spans(conflict, citations) for conflict in conflicts)
            return Coverage(question=topic.question, state="disputed" if is_disputed else "found")
        if self._fetcher.is_budget_exhausted() or (self._deliberation and self._deliberation.partial_reasons):
            return Coverage(question=topic.question, state="not_reached")
        return Coverage(
            question=topic.question,
            state="source_failed"
            if self._fetcher.failed_searches or self._unread_files.relevant_entries
            else "nothing_found",
        )

    def _list_unavailable_providers(self) -> list[str]:
        successful_providers = self._fetcher.successful_providers
        web = [] if any(map(self._context.web.is_general_web, successful_providers)) else ["web"]
        return web + [name for name in OPTIONAL_PROVIDER_LABELS if name not in successful_providers]
