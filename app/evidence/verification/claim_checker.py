"""Repeats the deterministic checks of a finished result's claims, in order to verify a bundle."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from app.evidence.numeric import parse_numbers
from app.evidence.passage import Passage
from app.evidence.tables.queries import InvalidQuery, QueryResult, SqlTable, list_sql_tables
from app.evidence.text.quote_formatter import format_quote_blocks
from app.evidence.verification.written_claims import WrittenClaim
from app.schemas.bundle import BundledSource
from app.schemas.results import Citation, Claim, Computation

MAX_COMPUTED_CLAIMS = 200
MAX_COMPUTATION_INPUTS = 50
MAX_QUERIES = 100
_NUMBER_PATTERN = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?(?:e\+\d+)?[M%]?")


def format_quote(citation: Citation) -> str:
    """Return the quote of `citation` as a report displays it, with its blocks joined by spaces."""
    return " ".join(block.text for block in format_quote_blocks(citation.quote))


class ClaimChecker:
    """Repeats the deterministic checks of a result's claims.

    `user_input` is the text of the user's request, and `claims` are all claims in the result.
    """

    def __init__(
        self, sources: Mapping[str, BundledSource], user_input: str, claims: Sequence[Claim]
    ) -> None:
        self._sources = sources
        self._user_input = user_input
        self._tables_by_source: dict[str, list[SqlTable]] = {}
        self._query_results: dict[tuple[str, int, str], QueryResult] = {}
        computed_texts = list(dict.fromkeys(claim.text for claim in claims if _is_metric(claim)))
        self._computed_facts = computed_texts[:MAX_COMPUTED_CLAIMS]
        self._claimed_values_by_quote: dict[str, set[float]] = defaultdict(set)
        # A passage may state a number's scale separately, so computation inputs are also read from the
        # checked claims that cite it.
        for claim in claims if computed_texts else []:
            if not claim.computation and claim.citations:
                self._claimed_values_by_quote[claim.citations[0].quote].update(
                    number.value for number in parse_numbers(claim.text)
                )

    def find_rejection_reason(self, claim: Claim, cells: Sequence[str] = ()) -> str | None:
        """Return why `claim` fails its checks, or None if it passes.

        A table row is checked cell by cell with `cells`, as it was when the report was written.
        """
        if not claim.citations:
            return "It cites nothing."
        if claim.computation and _is_metric(claim):
            return self._find_computation_error(claim, claim.computation)
        if "verbatim" in claim.checks:
            is_verbatim = claim.text.split() == format_quote(claim.citations[0]).split()
            return None if is_verbatim else "Its text differs from the quoted passage."
        if "facts" not in claim.checks:
            return "Its `checks` include no deterministic check."
        passages: list[Passage] = [
            Passage(
                citation.source_id,
                citation.start,
                citation.end,
                citation.quote,
                self._sources[citation.source_id].title,
                citation.section,
                citation.page,
            )
            for citation in claim.citations
        ]
        source_metadata = [text for p in passages if (text := self._sources[p.source_id].metadata_text)]
        for query in (computation for computation in claim.computations if computation.operation == "query"):
            try:
                passages.append(self._run_query(query, claim.citations))
            except InvalidQuery as error:
                return f"Its query fails: {error}."
        expressions = [computation for computation in claim.computations if computation.operation != "query"]
        written_claim = WrittenClaim(
            claim.text, cells, passages, source_metadata, [expression.formula for expression in expressions]
        )
        reason, calculations = written_claim.run_checks(self._user_input)
        if reason and "judgement" in claim.checks:  # A debate's judgement may use a computed metric.
            reason, calculations = replace(written_claim, computed_facts=self._computed_facts).run_checks(
                self._user_input
            )
        if not reason and [calculation.to_computation() for calculation in calculations] != expressions:
            return "The inputs or the value of its computation differ from those of its formula."
        return reason

    def _run_query(self, query: Computation, citations: Sequence[Citation]) -> QueryResult:
        """Run `query` again, and raise `InvalidQuery` unless it returns the recorded rows."""
        if query.citation_index is None or query.citation_index >= len(citations):
            raise InvalidQuery("its citation_index is not the index of a citation")
        citation = citations[query.citation_index]
        if (key := (citation.source_id, citation.start, query.formula)) not in self._query_results:
            if len(self._query_results) >= MAX_QUERIES:
                raise InvalidQuery(f"the result has more than {MAX_QUERIES} queries")
            self._query_results[key] = self._find_table(citation).run_query(query.formula)
        if (result := self._query_results[key]).text != query.rows:
            raise InvalidQuery("it returns other rows than those recorded")
        return result

    def _find_table(self, citation: Citation) -> SqlTable:
        source = self._sources[citation.source_id]
        if source.id not in self._tables_by_source:
            whole_text = Passage(source.id, 0, len(source.text), source.text, source.title)
            self._tables_by_source[source.id] = list_sql_tables(whole_text)
        for table in self._tables_by_source[source.id]:
            if table.first_row.start == citation.start:
                return table
        raise InvalidQuery("its citation is not the first row of a table")

    def _find_computation_error(self, claim: Claim, computation: Computation) -> str | None:
        """Return why the inputs, value, formula or text of a computed `claim` are invalid, or None."""
        inputs = computation.inputs
        if not 2 <= len(inputs) <= MAX_COMPUTATION_INPUTS or min(inputs) <= 0:
            return f"Its computation needs from 2 to {MAX_COMPUTATION_INPUTS} positive inputs."
        quotes = {citation.quote for citation in claim.citations}
        cited_values = {number.value for quote in quotes for number in parse_numbers(quote)}
        cited_values.update(*(self._claimed_values_by_quote.get(quote, ()) for quote in quotes))
        if missing_values := [value for value in inputs if value not in cited_values]:
            return f"Its input {missing_values[0]:,.10g} is not in the cited passages."
        is_sum = computation.operation == "sum"
        value = sum(inputs) if is_sum else inputs[0] / sum(inputs[1:])
        if not math.isclose(value, computation.value or 0):
            return f"Its computation gives {value:,.10g}, not {computation.value or 0:,.10g}."

        operands = _NUMBER_PATTERN.findall(computation.formula)
        text = claim.text.removesuffix(f" ({computation.formula}).")
        if (
            text == claim.text
            or len(operands) != len(inputs)
            or not all(map(_matches_amount, operands, inputs, strict=True))
        ):
            return "The operands of its formula differ from its inputs."
        # Digits in a company name are not numeric values.
        cited_words = {word for quote in quotes for word in re.findall(r"\w+", quote.casefold())}
        text = re.sub(r"\w+", lambda word: "" if _is_cited_word(word[0], cited_words) else word[0], text)
        text_numbers = _NUMBER_PATTERN.findall(text)
        result_numbers = [
            number
            for number in text_numbers
            if (_matches_amount(number, value) if is_sum else number in (f"{value:.1f}", f"{value:.1%}"))
        ]
        if not result_numbers or not set(text_numbers) <= {*result_numbers, *operands, *cited_words}:
            return f"Its text does not state the computed value {value:,.10g}."
        return None


def _is_metric(claim: Claim) -> bool:
    """Return whether code, not an LLM, wrote `claim` around a sum or ratio, as in a debate."""
    return bool(
        claim.computation
        and claim.computation.operation in ("sum", "ratio")
        and not claim.further_computations
    )


def _is_cited_word(word: str, cited_words: set[str]) -> bool:
    """Return whether `word` is not a number and occurs in `cited_words`."""
    return not _NUMBER_PATTERN.fullmatch(word) and word.casefold() in cited_words


def _matches_amount(number_text: str, amount: float) -> bool:
    """Return whether `number_text` is `amount` in whole units, or in millions to six significant digits."""
    return number_text == (f"{amount / 1e6:,.6g}M" if amount >= 1e6 else f"{amount:,.0f}")
