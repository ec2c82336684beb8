"""Measures how often `check_claim` rejects supported WiCE claims, unaltered and altered.

    python -m benchmarks.checks [--half working|held-back] [--show]

WiCE (Kamoi et al. 2023) pairs Wikipedia sentences with the pages that they cite. The alterations use their
own simple patterns instead of the product's parsers, so a number that the product fails to parse counts as a
miss.
"""

import argparse
import calendar
import json
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.evidence.passage import Passage
from app.evidence.verification.claims import check_claim

WICE_PATH = Path(__file__).resolve().parents[2] / "shared" / "data" / "wice" / "claim_dev.jsonl"
SEEDS = range(5)

_MONTHS = list(calendar.month_name)[1:]
_NUMBER_WORDS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_DIGITS_PATTERN = re.compile(r"\d+")
_MONTH_PATTERN = re.compile(rf"\b(?:{'|'.join(_MONTHS)})\b")
_NUMBER_WORD_PATTERN = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b")
_WORD_PATTERN = re.compile(r"[^\W\d_]{3,}")
_QUOTATION_PATTERN = re.compile(r'"([^"]+)"')
_ENTITY_PATTERN = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*")


@dataclass(frozen=True)
class Claim:
    """A WiCE claim that is labelled as supported, with its evidence."""

    id: str
    text: str
    topic: str
    """The title of the Wikipedia article, used as the user's question."""
    supporting_text: str
    """The page's title and every sentence that WiCE's annotators marked as supporting."""
    page_text: str


def load_claims(split: str = "held-back") -> list[Claim]:
    """Return every second supported claim. `split` is "working" or "held-back".

    The checks were developed on the working split. Four bugs that the held-back split revealed were then
    fixed, so it is no longer fully unseen.
    """
    rows = [json.loads(line) for line in WICE_PATH.read_text(encoding="utf-8").splitlines()]
    claims = []
    for row in [row for row in rows if row["label"] == "supported"][split == "held-back" :: 2]:
        sentence_indexes = sorted({0}.union(*(map(int, group) for group in row["supporting_sentences"])))
        supporting_text = "\n\n".join(row["evidence"][index] for index in sentence_indexes)
        meta = row["meta"]
        claims.append(
            Claim(
                meta["id"], row["claim"], meta["claim_title"], supporting_text, "\n\n".join(row["evidence"])
            )
        )
    return claims


def _replace_random_match(
    text: str, matches: Sequence[re.Match[str]], rng: random.Random, get_replacement: Callable[[str], str]
) -> str | None:
    """Replace a random one of `matches` in `text`. Return None if `matches` is empty."""
    if not matches:
        return None
    match = rng.choice(matches)
    return text[: match.start()] + get_replacement(match[0]) + text[match.end() :]


def _build_replacer(options: Sequence[str], rng: random.Random) -> Callable[[str], str]:
    """Return a function that picks a random one of `options` other than its argument."""
    return lambda original: rng.choice([option for option in options if option != original])


def alter_number(text: str, rng: random.Random) -> str | None:
    """Shift one number (including a year or day) by 1 to 9, or replace one number word."""

    def shift_number(original: str) -> str:
        if not original.isdigit():
            return _build_replacer(_NUMBER_WORDS, rng)(original)
        shift = rng.randint(1, 9)
        return str(int(original) + (shift if int(original) <= shift or rng.random() < 0.5 else -shift)).zfill(
            len(original)
        )

    return _replace_random_match(
        text, [*_DIGITS_PATTERN.finditer(text), *_NUMBER_WORD_PATTERN.finditer(text)], rng, shift_number
    )


def alter_month(text: str, rng: random.Random) -> str | None:
    return _replace_random_match(
        text, list(_MONTH_PATTERN.finditer(text)), rng, _build_replacer(_MONTHS, rng)
    )


def alter_quotation(text: str, rng: random.Random, words: Sequence[str]) -> str | None:
    """Replace one quoted word in `text` with one of `words`."""
    quoted_words = [
        match
        for quote in _QUOTATION_PATTERN.finditer(text)
        for match in _WORD_PATTERN.finditer(text, *quote.span(1))
    ]
    return _replace_random_match(
        text, quoted_words, rng, lambda original: _build_replacer(words, rng)(original.lower())
    )


def swap_entity(text: str, rng: random.Random, entities: Sequence[str]) -> str | None:
    """Replace one named entity that is not at the start of `text` with another of `entities`."""
    matches = [match for match in _ENTITY_PATTERN.finditer(text) if match[0] in entities]
    return _replace_random_match(
        text, matches, rng, lambda _: rng.choice([entity for entity in entities if entity not in text])
    )


def swap_leading_entity(claim: Claim, rng: random.Random, entities: Sequence[str]) -> str | None:
    """Replace the article's subject if it is the first word, where capitalization does not mark an entity."""
    match = re.match(r"\s*([A-Z][a-z]{3,}) (?=[a-z])", claim.text)
    if not match or match[1] not in claim.topic:
        return None
    replacement = rng.choice(
        [entity for entity in entities if " " not in entity and entity not in claim.text]
    )
    return f"{replacement} {claim.text[match.end() :]}"


def iter_altered_claims(claims: Sequence[Claim]) -> Iterator[tuple[str, Claim, str]]:
    """Yield `(alteration kind, claim, altered text)`, at most once per kind and seed, without duplicates."""
    words = sorted({word for claim in claims for word in _WORD_PATTERN.findall(claim.text) if word.islower()})
    # A single capitalized word that the pages also have in lowercase, such as "City", is not an entity.
    lowercase_words = {word for claim in claims for word in claim.page_text.split() if word.islower()}
    candidates = {
        entity
        for claim in claims
        for entity in _ENTITY_PATTERN.findall(claim.text)
        if not _MONTH_PATTERN.search(entity)
    }
    entities = sorted(entity for entity in candidates if entity.lower() not in lowercase_words)
    for claim in claims:
        kind_by_text: dict[str | None, str] = {}
        for seed in SEEDS:
            rng = random.Random(f"{claim.id} {seed}")
            kind_by_text[alter_number(claim.text, rng)] = "figure"
            kind_by_text[alter_month(claim.text, rng)] = "month"
            kind_by_text[alter_quotation(claim.text, rng, words)] = "quotation"
            kind_by_text[swap_entity(claim.text, rng, entities)] = "name"
            kind_by_text[swap_leading_entity(claim, rng, entities)] = "opening name"
        yield from ((kind, claim, text) for text, kind in kind_by_text.items() if text)


def _format_rate(label: str, outcomes: Sequence[bool]) -> str:
    return (
        f"  {label:<52}{sum(outcomes):>4} of {len(outcomes):<4}{sum(outcomes) / max(1, len(outcomes)):7.1%}"
    )


def measure_rejection_rates(
    claims: Sequence[Claim], get_evidence: Callable[[Claim], str], show_errors: bool
) -> None:
    """Print the rejection rates and CPU time for `claims`, each citing `get_evidence(claim)`."""

    def check_text(claim: Claim, text: str) -> str | None:
        cited_text = get_evidence(claim)
        return check_claim(text, [Passage(claim.id, 0, len(cited_text), cited_text)], claim.topic)

    start_time = time.process_time()
    reasons = {claim: check_text(claim, claim.text) for claim in claims}
    cpu_seconds = time.process_time() - start_time
    alterations = [row for row in iter_altered_claims(claims) if not reasons[row[1]]]
    results = [(kind, text, bool(check_text(claim, text))) for kind, claim, text in alterations]
    print(
        _format_rate(
            "Supported claims wrongly rejected (at most 5%)", [bool(reason) for reason in reasons.values()]
        )
    )
    print(_format_rate("  for a name", [" name " in (reason or "") for reason in reasons.values()]))
    for label, kinds in {
        "Altered figure, date or quotation rejected (98%)": ("figure", "month", "quotation"),
        "  a number, year or day": ("figure",),
        "  a month": ("month",),
        "  a quoted word": ("quotation",),
        "Swapped name rejected, inside the sentence": ("name",),
        "Swapped name rejected, as its first word": ("opening name",),
    }.items():
        print(_format_rate(label, [is_rejected for kind, _, is_rejected in results if kind in kinds]))
    print(f"  CPU for a claim: {1000 * cpu_seconds / len(claims):.2f} ms")
    if show_errors:
        print(
            *(f"REJECTED {claim.text}\n  {reason}" for claim, reason in reasons.items() if reason), sep="\n"
        )
        print(*(f"MISSED {kind}: {text}" for kind, text, is_rejected in results if not is_rejected), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the claim checks on WiCE.")
    parser.add_argument("--half", choices=["working", "held-back"], default="held-back")
    parser.add_argument("--show", action="store_true", help="list the misclassified claims")
    arguments = parser.parse_args()
    if not WICE_PATH.exists():
        print("Skipped: ../shared/data/wice is absent.")
        return
    claims = load_claims(arguments.half)
    print(
        f"{len(claims)} supported claims ({arguments.half} half). Only those that pass unaltered are altered."
    )
    print("Citing the sentences marked as support:")
    measure_rejection_rates(claims, lambda claim: claim.supporting_text, arguments.show)
    print("Citing the whole page:")
    measure_rejection_rates(claims, lambda claim: claim.page_text, arguments.show)


if __name__ == "__main__":
    main()
