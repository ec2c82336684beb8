"""Tests of tokenization, normalization and word counting."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.text.tokenizer import (
    SENTENCE_MARKER,
    build_marked_token_strings,
    count_words,
    tokenize_text,
)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Executes", "executed"),
        ("Café", "cafe\u0301"),
        ("Müller", "MULLER"),
        ("Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("ﬁle", "files"),
        ("ＡＢＣ１", "abc1"),
        ("hy\u00adphen", "hyphen"),
        ("Ada’s “notes”", 'Ada\'s "notes"'),
    ],
)
def test_forms_of_a_word_give_the_same_terms(first, second):
    assert tokenize_text(first) == tokenize_text(second) != []


def test_identifier_is_tokenized_whole_and_by_word():
    assert tokenize_text("object.__getattr__()") == ["object", "getattr", "__getattr__"]
    assert tokenize_text("`--force-with-lease=<ref>`") == [
        *tokenize_text("force with lease"),
        "--force-with-lease",
        "ref",
    ]
    assert tokenize_text("well-known") == tokenize_text("well known")


@pytest.mark.parametrize(
    ("first", "second", "language"),
    [
        ("парковка", "Парковки", None),
        ("الكتاب", "كِتَاب", None),
        ("υπάλληλος", "ΥΠΑΛΛΗΛΟΥΣ", None),
        ("Häusern", "Haus", "de"),
        ("trabajadores", "trabajadora", "es"),
        ("talossa", "talon", "fi"),
    ],
)
def test_inflected_forms_give_the_same_terms(first, second, language):
    assert tokenize_text(first, language) == tokenize_text(second, language) != []


def test_version_and_date_match_only_their_prefixes():
    terms = set(tokenize_text("v3.11.2, 1996-12-17"))
    assert terms >= set(tokenize_text("3 3.11 3.11.2 1996"))
    assert terms.isdisjoint(tokenize_text("11 2 12 17"))
    assert not terms >= set(tokenize_text("3.1"))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text() | st.text("ab_-.1 \n|éЯب차는中ก"), st.sampled_from(["de", "tr", "uk", "fa"]))
def test_tokens_in_any_language_correspond_to_default_tokens(text, language):
    assert len(tokenize_text(text, language)) == len(tokenize_text(text))


def test_chinese_and_japanese_are_tokenized_as_bigrams():
    assert tokenize_text("安装apt软件包。") == ["安装", "apt", "软件", "件包"]
    assert set(tokenize_text("データ")) <= set(tokenize_text("ビッグデータの分析"))


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [("", 0), ("one  two\nthree", 3), ("我们安装软件。", 3), ("使用 apt 安装，很好", 4)],
)
def test_word_count_handles_spaced_and_cjk_text(text, expected_count):
    assert count_words(text) == expected_count


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text() | st.text('ab_-. \n|é中。"')))
def test_marked_token_strings_contain_same_terms_and_no_query_syntax(texts):
    token_strings = build_marked_token_strings(texts)
    for text, token_string in zip(texts, token_strings, strict=True):
        assert set(token_string.split()) - {SENTENCE_MARKER} == set(tokenize_text(text))
    assert not any('"' in token_string for token_string in token_strings)


def test_tokenizer_is_thread_safe():
    texts = [
        " ".join(f"w{thread_index}x{number}running" for number in range(500)) for thread_index in range(8)
    ]
    with ThreadPoolExecutor(8) as executor:
        token_lists = list(executor.map(tokenize_text, texts))
    assert token_lists == [text.replace("running", "run").split() for text in texts]
