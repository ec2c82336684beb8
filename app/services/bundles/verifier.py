"""Bundle verification for `citewell verify` and import. It uses only the bundle, as untrusted input."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from urllib.parse import urlsplit

from app.errors import CitewellError
from app.evidence.verification.claim_checker import ClaimChecker
from app.reports.citations import list_source_numbers
from app.reports.conversion import UnmatchedStatementError, convert_report
from app.reports.markdown_parser import UnsupportedMarkupError, parse_report
from app.reports.statements import iter_statements, normalize_for_comparison
from app.schemas.bundle import Bundle
from app.schemas.debate import DebateResult
from app.schemas.report_tree import ReportTree
from app.schemas.results import Citation, Claim, Source
from app.services.bundles.report_checks import (
    Violation,
    check_markdown,
    check_pages,
    check_source_list,
    check_statements,
    could_be_formatted_from,
    format_excerpt,
)
from app.services.bundles.serialization import deserialize_bundle, iter_instances

MAX_ERRORS = 10
MAX_TITLE_CHARACTERS = 10_000
# Terms that debate agents may use without a source.
DEBATE_TERMS = "GO NOGO Series A"


class BundleVerificationError(CitewellError):
    """A bundle that has a valid schema but fails verification."""

    def __init__(self, errors: list[str]) -> None:
        super().__init__("bundle_unverified", f"The bundle does not verify. {errors[0]}")
        self.errors = self.extra_fields["faults"] = errors


@dataclass(frozen=True, slots=True)
class AcceptedBundle:
    """A bundle that may be imported. Only version 1 can have `unverified_claims`."""

    bundle: Bundle
    report_tree: ReportTree
    unverified_claims: list[tuple[Claim, str]]
    """The claims that fail a check that may be newer than the bundle, each with the reason."""


def verify_bundle(data: bytes) -> Bundle:
    """Return the bundle in `data` if it passes every check, or raise `BundleVerificationError`."""
    return _check_bundle(data, allow_unverified_claims=False).bundle


def accept_bundle(data: bytes) -> AcceptedBundle:
    """Like `verify_bundle`, but tolerate version 1 claims that fail only a version-dependent check."""
    return _check_bundle(data, allow_unverified_claims=True)


def _check_bundle(data: bytes, allow_unverified_claims: bool) -> AcceptedBundle:
    """Run the stages in order. Each relies on the earlier ones, so the first with errors raises them."""
    bundle, digest = deserialize_bundle(data)
    verifier = _BundleVerifier(bundle)
    _raise_errors(verifier.check_evidence())
    tree = bundle.report_tree or _convert_report(bundle)
    _raise_errors(verifier.check_claim_references(tree))
    unverified_claims = []

    def iter_report_errors() -> Iterator[str]:
        for violation in verifier.check_report(tree):
            claim, reason = violation.claim, violation.reason
            if claim and violation.is_version_dependent and allow_unverified_claims and bundle.version == 1:
                unverified_claims.append((claim, reason))
            else:
                yield f"{verifier.format_claim_label(claim)} {reason}" if claim else reason

    _raise_errors(iter_report_errors())
    if digest != bundle.digest:
        raise BundleVerificationError(
            ["Its digest does not match its content, which was modified after export."]
        )
    return AcceptedBundle(bundle, tree, unverified_claims)


def _raise_errors(errors: Iterator[str]) -> None:
    if first_errors := list(islice(errors, MAX_ERRORS)):
        raise BundleVerificationError(first_errors)


def _convert_report(bundle: Bundle) -> ReportTree:
    try:
        return convert_report(bundle.result.model_dump(include={"report", "claims", "sources"}))
    except (UnsupportedMarkupError, UnmatchedStatementError) as error:
        raise BundleVerificationError([str(error)]) from None


def _is_http_url(url: str) -> bool:
    try:
        return urlsplit(url).scheme in ("http", "https")
    except ValueError:
        return False


def _is_invalid_in_any_version(claim: Claim) -> bool:
    """Return whether the verifier of 0.1.0 certainly rejected `claim`. This must never become stricter."""
    if not claim.citations:
        return True
    if computation := claim.computation:
        if computation.operation not in ("sum", "ratio") or computation.value is None:
            return True
        if len(inputs := computation.inputs) < 2 or min(inputs) <= 0:
            return True
        value = sum(inputs) if computation.operation == "sum" else inputs[0] / sum(inputs[1:])
        return not math.isclose(value, computation.value or 0)
    return "verbatim" in claim.checks and not could_be_formatted_from(claim.text, claim.citations[0].quote)


class _BundleVerifier:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._result = result = bundle.result
        self._sources = {source.id: source for source in bundle.sources}
        self._source_numbers = {source.id: source.number for source in result.sources}
        self._claims = list(iter_instances(Claim, result))
        self._claim_number_suffixes = {
            id(claim): f" {number}" for number, claim in enumerate(result.claims, 1)
        }
        self._modified_source_ids = {
            source.id
            for source in bundle.sources
            if sha256(source.text.encode()).hexdigest() != source.content_hash
        }

    def format_claim_label(self, claim: Claim) -> str:
        return f"Claim{self._claim_number_suffixes.get(id(claim), '')}, {format_excerpt(claim.text)}:"

    def check_evidence(self) -> Iterator[str]:
        """Yield errors in citation offsets, source hashes and source metadata."""
        checked_citation_ids: set[int] = set()
        for claim in self._claims:
            checked_citation_ids.update(map(id, claim.citations))
            if reason := next(filter(None, map(self._find_citation_error, claim.citations)), None):
                yield f"{self.format_claim_label(claim)} {reason}"
        for citation in iter_instances(Citation, self._result):
            if id(citation) not in checked_citation_ids and (reason := self._find_citation_error(citation)):
                yield f"The citation of {format_excerpt(citation.quote)}: {reason}"
        cited_source_ids = {
            citation.source_id for citation in iter_instances(Citation, self._result)
        } | self._source_numbers.keys()
        if len(self._sources) < len(self._bundle.sources) or cited_source_ids != self._sources.keys():
            yield "Its `sources` must contain each source that the result cites exactly once, and no others."
        for source in self._bundle.sources:
            if source.id in self._modified_source_ids:
                yield f"The text of {format_excerpt(source.title)} does not match its hash."
            if not re.fullmatch(r"src_\w{1,64}", source.id, re.ASCII) or source.title[MAX_TITLE_CHARACTERS:]:
                yield f"The source {format_excerpt(source.title)} has a malformed id or title."
        website = self._result.website if isinstance(self._result, DebateResult) else None
        for url in filter(None, [website, *(source.url for source in self._bundle.sources)]):
            if not _is_http_url(url):
                yield f"{format_excerpt(url)} is not an HTTP or HTTPS URL."
        for number, result_source in enumerate(self._result.sources, 1):
            bundled_source = self._sources.get(result_source.id)
            if result_source.number != number or any(
                getattr(result_source, field_name) != getattr(bundled_source, field_name, None)
                for field_name in Source.model_fields
            ):
                yield f"The result's source {number} differs from the bundled source."

    def _find_citation_error(self, citation: Citation) -> str | None:
        if not (source := self._sources.get(citation.source_id)):
            return "Its source is not in the bundle."
        if source.id in self._modified_source_ids:
            return f"The text of its source, {format_excerpt(source.title)}, does not match its hash."
        start, end = citation.start, citation.end
        if (
            start < 0
            or not 0 < end - start == len(citation.quote)
            or source.text[start:end] != citation.quote
        ):
            return f"Its quote does not match offsets {start}–{end} of {format_excerpt(source.title)}."
        if citation.ocr != source.is_ocr_page(citation.page):
            return f"Its `ocr` does not match the `ocr_pages` of {format_excerpt(source.title)}."
        return None

    def check_claim_references(self, tree: ReportTree) -> Iterator[str]:
        """Yield an error for each claim ID or source number that `tree` needs and the result lacks."""
        for claim_id in tree.iter_claim_ids():
            if claim_id >= len(self._result.claims):
                yield f"The report tree refers to claim_id {claim_id}, which is not in the result."
        for claim in self._result.claims:
            if any(index >= len(self._result.claims) for index in claim.basis):
                yield f"{self.format_claim_label(claim)} Its `basis` refers to a missing claim."
            if any(citation.source_id not in self._source_numbers for citation in claim.citations):
                yield f"{self.format_claim_label(claim)} It cites a source that is not in `sources`."

    def check_report(self, tree: ReportTree) -> Iterator[Violation]:
        """Yield the violations in the claims, in the statements of `tree` and in the Markdown."""
        result = self._result
        statements = list(iter_statements(tree, list_source_numbers(result.claims, result.sources)))
        rows = {
            normalize_for_comparison(statement.text): statement for statement in statements if statement.cells
        }
        checker = ClaimChecker(self._sources, self._get_user_input(), self._claims)
        for claim in self._claims:
            row = rows.get(normalize_for_comparison(claim.text))
            if reason := checker.find_rejection_reason(
                claim, row.extract_claim_cells(claim.text) if row else []
            ):
                yield Violation(reason, claim, is_version_dependent=not _is_invalid_in_any_version(claim))
        yield from check_statements(statements, result)
        if tree.cites_pages:
            yield from check_pages(result.claims, self._bundle.sources)
        if self._bundle.version == 1:
            yield from check_source_list(parse_report(result.report).sources, result.sources)
        else:
            yield from check_markdown(tree, result)

    def _get_user_input(self) -> str:
        request = self._bundle.request
        if self._result.kind == "research":
            return "\n".join(str(request.get(name) or "") for name in ("question", "instructions"))
        return " ".join([*(request[name] or "" for name in ("company", "sector", "thesis")), DEBATE_TERMS])
