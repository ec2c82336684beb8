"""Finds the conflicts among a run's retrieved passages that bear on its questions."""

from collections.abc import Mapping

from app.evidence.conflicts.detection import find_conflicts
from app.evidence.conflicts.near_copies import find_near_copy_conflicts
from app.evidence.passage import Passage
from app.evidence.retrieval.pipeline import Ranking
from app.evidence.selection.context_packing import interleave_rankings
from app.evidence.text.named_entities import AFTER_SUBJECT_PATTERN, extract_entities
from app.evidence.text.tokenizer import tokenize_text
from app.evidence.versions import DocumentName, compare_names
from app.schemas.results import Conflict, Source
from app.workflows.common.claims import build_verbatim_claim
from app.workflows.common.report_sections import deduplicate_conflicts, overlaps_spans
from app.workflows.research.state import ResearchState

MAX_CONFLICTS = 5
MAX_HITS_PER_RANKING = 10
MIN_QUERY_COVERAGE = 0.6


def find_retrieved_conflicts(state: ResearchState, sources: Mapping[str, Source]) -> list[Conflict]:
    """Return the conflicts that overlap a finding, or whose sentence has most of the terms of a question."""
    cited_passages = [passage for finding in state.findings for passage in finding.passages]
    rankings = [ranking for ranking in state.rankings.values() if ranking.is_relevant]
    retrieved_passages = interleave_rankings(
        [hit.passage for hit in ranking.hits[:MAX_HITS_PER_RANKING]] for ranking in rankings
    )
    passages = list(dict.fromkeys(cited_passages + retrieved_passages))
    names = {p.source_id: DocumentName(p.title, sources[p.source_id].filename) for p in passages}
    conflicts = []
    for detected in [*find_conflicts(passages), *find_near_copy_conflicts(passages, names)]:
        conflict = Conflict(claims=list(map(build_verbatim_claim, detected.sides)))
        is_relevant = overlaps_spans(conflict, cited_passages) or any(
            _covers_query(detected.sides[0], ranking) for ranking in rankings
        )
        if is_relevant and not _has_parallel_subjects(detected.sides, names):
            conflicts.append(conflict)
    return deduplicate_conflicts(conflicts)[:MAX_CONFLICTS]


def _covers_query(sentence: Passage, ranking: Ranking) -> bool:
    terms = set(tokenize_text(f"{sentence.title} {sentence.section or ''} {sentence.text}"))
    matched_weight = sum(weight for term, weight in ranking.term_weights.items() if term in terms)
    return matched_weight > MIN_QUERY_COVERAGE * sum(ranking.term_weights.values())


def _has_parallel_subjects(sides: tuple[Passage, ...], names: Mapping[str, DocumentName]) -> bool:
    """Return whether `sides` name no subject and are from files such as acme-contract and globex-contract."""
    first_name, *other_names = (names[side.source_id] for side in sides)
    return all(
        name.filename and compare_names(first_name, name) == "parallel" for name in other_names
    ) and not any(
        entity.is_certain or AFTER_SUBJECT_PATTERN.match(side.text, entity.end)
        for side in sides
        for entity in extract_entities(side.text)
    )
