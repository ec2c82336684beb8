"""Demonyms and the numbers of list items in claim checks."""

import pytest

from app.evidence.passage import Passage
from app.evidence.verification.claims import check_claim


def is_supported(claim, source):
    return check_claim(claim, [Passage("src_1", 0, len(source), source)]) is None


@pytest.mark.parametrize(
    ("demonym", "country", "expected"),
    [
        ("Belgian", "Belgium", True),
        ("Thai", "Thailand", True),
        ("Czech", "Czechia", True),
        ("Dutch", "Holland", True),
        ("Cypriot", "Cyprus", True),
        ("Filipino", "the Philippines", True),
        ("Ivorian", "Côte d'Ivoire", True),
        ("Belgian", "Bulgaria", False),
        ("Thai", "Taiwan", False),
        ("Slovak", "Slovenia", False),
        ("Ivorian", "the Gold Coast", False),
        ("Icelander", "an island", False),
    ],
)
def test_demonym_is_supported_by_its_own_country(demonym, country, expected):
    source = f"The boats were built by a shipyard in {country}."

    assert is_supported(f"The boats came from a {demonym} shipyard.", source) is expected


@pytest.mark.parametrize(("country", "expected"), [("France", True), ("Martinique", False)])
def test_demonym_supports_its_country_but_no_territory(country, expected):
    assert is_supported(f"The boats came from {country}.", "A French shipyard built the boats.") is expected


@pytest.mark.parametrize(
    ("claim", "source", "expected"),
    [
        ("3. Copy the schema to the replica.", "Copy the schema to the replica.", True),
        ("12) Copy the schema.", "Copy the schema to the replica.", True),
        ("3. Copy the schema to 4 replicas.", "Copy the schema to 2 replicas.", False),
        ("3.5 million rows are copied.", "The tool copies 2 million rows.", False),
        ("3. March 2024 was the release date.", "It was released on 9 March 2024.", False),
        ("3. Quartal war das beste für die Firma.", "Das 2. Quartal war das beste für die Firma.", False),
    ],
)
def test_only_the_number_of_a_list_item_is_ignored(claim, source, expected):
    assert is_supported(claim, source) is expected
