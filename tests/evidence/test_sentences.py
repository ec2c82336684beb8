"""Tests of sentence segmentation."""

import pytest

from app.evidence.text.sentences import find_sentence_spans


@pytest.mark.parametrize(
    "sentences",
    [
        ["见第 1.2 节。", "apt 很好。", "2020年也很好。"],
        ["What are the .LCK files for?", " They lock .NET projects."],
        ["使用 ls(1。", "这是第二句。"],
        ["他说：“你好。请坐。”", "然后走了。"],
        ["Am 3. März kam die Fähre.", " Sie ist ca. 40 Meter lang und wird bald verkauft."],
    ],
)
def test_sentence_boundaries_handle_abbreviations_quotes_and_cjk(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in find_sentence_spans(text)] == [
        sentence.strip() for sentence in sentences
    ]
