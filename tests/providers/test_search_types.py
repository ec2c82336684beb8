"""Tests of search filters, URL handling, hit normalization and query building."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from app.providers.http.url import is_public_ip
from app.providers.search.hit_normalization import (
    MAX_TEXT_CHARACTERS,
    clean_text,
    normalize_hits,
    parse_date,
    strip_links,
)
from app.providers.search.query_builder import extract_search_terms, sanitize_query
from app.providers.search_types import Filters, Query, SearchHit, canonicalize_url, merge_by_rank

seeded_settings = settings(derandomize=True, database=None, deadline=None, max_examples=150)
text_strategy = st.text(st.characters() | st.sampled_from('[]()!`"*?:\r\n \0\ud800'))


@pytest.mark.parametrize(
    ("domain", "url", "is_match"),
    [
        ("example.org", "https://example.org/a", True),
        ("example.org", "https://news.EXAMPLE.org.:8443/a", True),
        ("example.org", "https://notexample.org/", False),
        ("example.org", "https://example.org.other.test/", False),
        ("example.org", "https://example.org@other.test/", False),
        ("example.org", "https://other.test/example.org", False),
        ("Example.ORG.", "https://example.org/", True),
        ("*.example.org", "https://www.example.org/", True),
        ("https://example.org/news", "https://example.org/", True),
        (".gov", "https://agency.gov/", True),
        ("bücher.example", "https://xn--bcher-kva.example/", True),
        ("xn--bcher-kva.example", "https://BÜCHER.example/", True),
        ("strasse.example", "https://straße.example/", False),
        ("not a domain", "https://example.org/", False),
    ],
)
def test_domain_filter_matches_whole_labels(domain, url, is_match):
    assert Filters(include_domains=(domain,)).allows_url(url) is is_match
    assert Filters(exclude_domains=(domain,)).allows_url(url) is not is_match


def test_exclusion_overrides_inclusion():
    filters = Filters(("example.org",), ("ads.example.org",))
    assert filters.allows_url("https://example.org/")
    assert not filters.allows_url("https://ads.example.org/")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "ftp://a.test/",
        "javascript:alert(1)",
        "http://",
        "http://[",
        "http://[::1%é]/",
        pytest.param("http://a.test/" + "é" * 2000, id="long"),
        "http://a.test:x/",
        "http://a\\@b.test/",
    ],
)
def test_malformed_urls_never_pass_filters(url):
    assert not Filters().allows_url(url)


def test_date_bounds_are_inclusive_and_undated_passes():
    filters = Filters(published_after=date(2024, 5, 2), published_before=date(2024, 5, 3))
    assert [filters.allows_date(date(2024, 5, day)) for day in (1, 2, 3, 4)] == [False, True, True, False]
    assert filters.allows_date(None)


NON_PUBLIC_IPS = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192 168.63.129.16
    224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1
"""


@pytest.mark.parametrize("ip_address", NON_PUBLIC_IPS.split())
def test_private_and_reserved_ips_are_not_public(ip_address):
    assert not is_public_ip(ip_address)


@pytest.mark.parametrize("ip_address", ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"])
def test_global_ips_are_public(ip_address):
    assert is_public_ip(ip_address)


def test_canonical_url_is_equal_only_for_equivalent_urls():
    equivalent_urls = [
        "https://a.test/caf%C3%A9?id=1",
        "HTTPS://A.test:443/café?utm_source=x&id=1&fbclid=y#top",
        "https://a.test./caf%c3%a9?id=1&",
    ]
    assert {canonicalize_url(url) for url in equivalent_urls} == {equivalent_urls[0]}
    distinct_urls = [
        "https://a.test/A",
        "https://a.test/a",
        "https://a.test/a?id=2",
        "https://a.test:8/a",
        "junk",
    ]
    assert len({canonicalize_url(url) for url in distinct_urls}) == len(distinct_urls)


def test_merge_prefers_agreement_then_rank_and_fills_in_text():
    a, b, c = (SearchHit(f"https://{name}.test/", name) for name in "abc")
    b_duplicate = SearchHit("https://b.test/#x", "other title", text="Body", published_at=date(2024, 1, 1))
    merged = merge_by_rank([[a, a, b], [c, b_duplicate]])
    assert merged == [SearchHit(b.url, "b", text="Body", published_at=date(2024, 1, 1)), a, c]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ('See [the report](https://a.test/x_(y) "Title").', "See the report."),
        ("A ![logo](data:image/png;base64,AAAA)B ![x][1]C", "A B C"),
        ("[![logo](/logo.png)](/)Home", "Home"),
        ("Fact.[[1]](#cite-1)", "Fact.[1]"),
        ("见[报告](report.html)。", "见报告。"),
        ("Text\n[1]: https://a.test/", "Text"),
        ("Call table[i](x) or `f[a](b.c)`.", "Call table[i](x) or `f[a](b.c)`."),
        ("```\n![a](b.png)\n```", "```\n![a](b.png)\n```"),
    ],
)
def test_images_and_link_targets_are_removed(markdown, expected):
    assert strip_links(markdown) == expected


@pytest.mark.parametrize("fragment", ["[", "![", "[a](", "![[a]", "`", "\n["])
def test_unclosed_markup_is_unchanged(fragment):
    text = "![ ]( " + fragment * 100_000
    assert strip_links(text) == text


def test_long_text_is_truncated_at_line_ending():
    text = clean_text("A whole line.\r\n" * 50_000)
    assert len(text) <= MAX_TEXT_CHARACTERS
    assert set(text.split("\n")) == {"A whole line."}


def test_iso_and_rfc_2822_dates_are_parsed():
    assert (
        parse_date("2024-05-02T23:00:00Z") == parse_date("Thu, 02 May 2024 10:00:00 GMT") == date(2024, 5, 2)
    )
    assert parse_date("last week") is None


@seeded_settings
@given(text_strategy, text_strategy)
def test_normalized_hits_survive_json_round_trip(path, text):
    query = Query("q", filters=Filters(("a.test",), published_after=date(2020, 1, 1)))
    raw_hits = [SearchHit("https://a.test/", text, text, text), SearchHit(f"https://a.test/{path}", text)]
    hits = normalize_hits(raw_hits, query)
    adapter = TypeAdapter(tuple[Query, list[SearchHit]])
    assert hits
    assert adapter.validate_json(adapter.dump_json((query, hits))) == (query, hits)
    assert not any(set(f"{hit.url}{hit.title}{hit.snippet}{hit.text}") & set("\0\r") for hit in hits)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is the WHO’s view of GPT-4.5?", "who view gpt-4.5"),
        ('insource:/x/ -cats "dogs" NOT mice* (rats~2)', "insource x cats dogs not mice rats 2"),
        ("The Who", "the who"),
        ("Wie funktioniert eine Gezeitenmühle?", "funktioniert gezeitenmühle"),
        ("हिन्दी भाषा?", "हिन्दी भाषा"),
    ],
)
def test_search_terms_are_extracted_from_question(question, expected):
    assert extract_search_terms(question, 300) == expected.split()


@seeded_settings
@given(text_strategy, st.integers(1, 40))
def test_queries_respect_max_length_and_contain_no_operators(text, max_length):
    assert len(sanitize_query(text, max_length).encode().decode()) <= max_length
    words = extract_search_terms(text, max_length)
    assert len(" OR ".join(words)) <= max_length
    assert all(word and word[0] != "-" and not set(word) & set('"*?:!()[] ') for word in words)
