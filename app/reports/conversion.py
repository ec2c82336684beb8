"""Converts the Markdown reports of Citewell 0.1.0 to trees, for migration 0002 and version 1 bundles.

Results are passed as JSON objects, so that later changes to the result schemas do not affect the migration.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from app.reports.markdown_parser import UnsupportedMarkupError, parse_report
from app.reports.statements import Statement, iter_statements, normalize_for_comparison
from app.schemas.report_tree import QuoteBlock, QuoteLine, ReportBlock, ReportTree


class UnmatchedStatementError(ValueError):
    """No claim cites the same sources as `statement`."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(f"The report cites “{statement.text[:300]}”, which matches no claim.")


def convert_report(result: Mapping[str, Any]) -> ReportTree:
    """Return the tree of the report, or raise `UnsupportedMarkupError` or `UnmatchedStatementError`."""
    parsed_report = parse_report(result["report"])
    tree, matcher = parsed_report.tree, _ClaimMatcher(result)
    claim_ids = {
        statement.claim_id: matcher.find_claim_id(statement)
        for statement in iter_statements(tree, parsed_report.marker_groups)
    }

    def replace_claim_ids(block: ReportBlock) -> ReportBlock:
        lines = [
            line if line.claim_id is None else line.model_copy(update={"claim_id": claim_ids[line.claim_id]})
            for line in block.lines
        ]
        return block.model_copy(update={"lines": lines})

    return tree.model_copy(
        update={name: list(map(replace_claim_ids, getattr(tree, name))) for name in ("body", "method")}
    )


def convert_stored_report(result: Mapping[str, Any]) -> ReportTree:
    """Like `convert_report`, but an invalid report becomes one code block, so that no migration fails."""
    try:
        return convert_report(result)
    except UnsupportedMarkupError, UnmatchedStatementError:
        block = QuoteBlock(kind="quote", lines=[QuoteLine(text=result["report"], style="code")])
        return ReportTree(version=1, title="Report", body=[block], method=[], is_converted=True)


class _ClaimMatcher:
    """Finds the claim of each statement. Markers identify only sources, but claims are in report order."""

    def __init__(self, result: Mapping[str, Any]) -> None:
        numbers = {source["id"]: source["number"] for source in result["sources"]}
        self._ids_by_key: dict[tuple[str | None, frozenset[int]], deque[int]] = defaultdict(deque)
        self._used_ids: set[int] = set()
        for claim_id, claim in enumerate(result["claims"]):
            cited_numbers = frozenset(numbers.get(c["source_id"], 0) for c in claim["citations"])
            for text in normalize_for_comparison(claim["text"]), None:
                self._ids_by_key[text, cited_numbers].append(claim_id)

    def find_claim_id(self, statement: Statement) -> int:
        """Return the first unused claim with the text and sources of `statement`, else with its sources."""
        for text in *map(normalize_for_comparison, statement.list_candidate_texts()), None:
            if claim_ids := self._ids_by_key.get((text, statement.source_numbers)):
                # The last ID stays, because a report may state a claim repeatedly.
                while len(claim_ids) > 1 and claim_ids[0] in self._used_ids:
                    claim_ids.popleft()
                self._used_ids.add(claim_ids[0])
                return claim_ids[0]
        raise UnmatchedStatementError(statement)
