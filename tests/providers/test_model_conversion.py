"""Converted models agree with a reference forward pass, and the model cache is safe to share."""

import json
import subprocess
import sys

import numpy as np
import pytest

from app.errors import ModelUnavailable
from app.providers.local_models.encoders import LocalEmbedder, LocalReranker
from app.providers.local_models.model_cache import is_model_cached, prepare_model
from tests.support.reference_encoder import VOCABULARY, compute_hidden_states, compute_logit, write_checkpoint

ctranslate2 = pytest.importorskip("ctranslate2")

TEXTS = ["a b c", "z y x w v u t s r q p o", "k"]


@pytest.fixture
def float_arithmetic(monkeypatch):
    """Compute in float32 from the int8 weights. On random weights, int8 arithmetic has a large error."""
    encoder_class = ctranslate2.Encoder
    monkeypatch.setattr(ctranslate2, "Encoder", lambda path, **_: encoder_class(path, compute_type="float32"))


def encode_words(text):
    return [*map(VOCABULARY.index, text.split()), VOCABULARY.index("[SEP]")]


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
@pytest.mark.parametrize("uses_cls_pooling", [False, True])
def test_embeddings_match_the_reference(float_arithmetic, tmp_path, model_type, uses_cls_pooling):
    config, weights = write_checkpoint(tmp_path, model_type)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": uses_cls_pooling}))
    vectors = LocalEmbedder(str(tmp_path), tmp_path / "cache").embed_passages(TEXTS)
    for text, vector in zip(TEXTS, vectors, strict=True):
        token_ids = [0, *encode_words(text)]
        states = compute_hidden_states(config, weights, token_ids, [0] * len(token_ids))
        expected = states[0] if uses_cls_pooling else states.mean(axis=0)
        assert vector @ expected / np.linalg.norm(expected) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_logits_match_the_reference(float_arithmetic, tmp_path, model_type):
    config, weights = write_checkpoint(tmp_path, model_type, is_reranker=True)
    logits = LocalReranker(str(tmp_path), tmp_path / "cache").score_pairs("d e", TEXTS)
    question_ids = [0, *encode_words("d e")]
    expected = [
        compute_logit(config, weights, question_ids + text_ids, [0] * len(question_ids) + [1] * len(text_ids))
        for text_ids in map(encode_words, TEXTS)
    ]
    assert logits == pytest.approx(expected, abs=0.03)


def test_prompts_are_prepended_and_long_text_is_truncated(tmp_path):
    write_checkpoint(tmp_path, "bert")
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "q "}}))
    embedder = LocalEmbedder(str(tmp_path), tmp_path / "cache")
    assert embedder.embed_query("a b") == pytest.approx(embedder.embed_passages(["q a b"])[0])
    first, second = embedder.embed_passages(["a " * 38 + "b " * 500, "a " * 38])
    assert first == pytest.approx(second)


def test_unsupported_models_are_rejected_with_the_cause(tmp_path):
    write_checkpoint(tmp_path / "embedder", "bert")
    with pytest.raises(ModelUnavailable, match="classification head"):
        LocalReranker(str(tmp_path / "embedder"), tmp_path / "cache")
    write_checkpoint(tmp_path / "other", "mpnet")
    with pytest.raises(ModelUnavailable, match="mpnet"):
        prepare_model(str(tmp_path / "other"), tmp_path / "cache")
    assert not is_model_cached(str(tmp_path / "other"), tmp_path / "cache")


def test_concurrent_processes_share_one_cache_entry(tmp_path):
    write_checkpoint(tmp_path / "model", "bert")
    script = (
        "import sys; from pathlib import Path\n"
        "from app.providers.local_models.encoders import LocalEmbedder\n"
        "LocalEmbedder(sys.argv[1], Path(sys.argv[2])).embed_query('a')"
    )
    command = [sys.executable, "-c", script, tmp_path / "model", tmp_path / "cache"]
    processes = [subprocess.Popen(command) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sum(path.is_dir() for path in (tmp_path / "cache").iterdir()) == 1
