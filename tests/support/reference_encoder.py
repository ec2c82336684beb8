"""A float32 forward pass of BERT and XLM-RoBERTa in NumPy, and small random checkpoints to run it on."""

import json
import math

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCABULARY = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *"abcdefghijklmnopqrstuvwxyz"]
HIDDEN_SIZE = 32


def write_checkpoint(directory, model_type, is_reranker=False):
    """Write a two-layer model whose words are single letters, and return its config and weights."""
    config = {
        "model_type": model_type,
        "hidden_act": "gelu",
        "hidden_size": HIDDEN_SIZE,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "layer_norm_eps": 1e-5,
        "pad_token_id": 1,
    }
    generator, weights = np.random.default_rng(0), {}
    for name, row_count in (("word", len(VOCABULARY)), ("position", 40), ("token_type", 2)):
        weights[f"embeddings.{name}_embeddings.weight"] = generator.normal(size=(row_count, HIDDEN_SIZE))
    linear_layers, norm_layers = [], ["embeddings.LayerNorm"]
    for prefix in ("encoder.layer.0", "encoder.layer.1"):
        linear_layers += [f"{prefix}.attention.self.{name}" for name in ("query", "key", "value")]
        linear_layers += [f"{prefix}.{name}.dense" for name in ("attention.output", "intermediate", "output")]
        norm_layers += [f"{prefix}.attention.output.LayerNorm", f"{prefix}.output.LayerNorm"]
    output_sizes = dict.fromkeys(linear_layers, HIDDEN_SIZE)
    if is_reranker:
        output_sizes |= zip(_get_classifier_layers(config), (HIDDEN_SIZE, 1), strict=True)
    for name, size in output_sizes.items():
        weights[f"{name}.weight"] = generator.normal(0, HIDDEN_SIZE**-0.5, (size, HIDDEN_SIZE))
        weights[f"{name}.bias"] = generator.normal(0, 0.2, size)
    for name in norm_layers:
        weights[f"{name}.weight"], weights[f"{name}.bias"] = generator.normal(
            [[1], [0]], 0.2, (2, HIDDEN_SIZE)
        )
    directory.mkdir(exist_ok=True)
    save_file(
        {name: value.astype(np.float32) for name, value in weights.items()}, directory / "model.safetensors"
    )
    (directory / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(VOCABULARY)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    single = [{"ids": [0]}, {"seq": "A"}, {"ids": [2]}]
    tokenizer.post_processor = processors.TemplateProcessing(
        single, [*single, {"seq": "B", "type_id": 1}, {"ids": [2], "type_id": 1}]
    )
    tokenizer.save(directory / "tokenizer.json")
    return config, weights


def compute_hidden_states(config, weights, token_ids, type_ids):
    def apply_linear(name, values):
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_norm(name, values):
        deviation = np.sqrt(values.var(-1, keepdims=True) + config["layer_norm_eps"])
        return (values - values.mean(-1, keepdims=True)) / deviation * weights[f"{name}.weight"] + weights[
            f"{name}.bias"
        ]

    positions = np.arange(len(token_ids)) + (2 if config["model_type"] == "xlm-roberta" else 0)
    inputs = {"word": token_ids, "position": positions, "token_type": type_ids}
    states = sum(weights[f"embeddings.{name}_embeddings.weight"][ids] for name, ids in inputs.items())
    states = apply_norm("embeddings.LayerNorm", states)
    for index in range(config["num_hidden_layers"]):
        prefix = f"encoder.layer.{index}"
        query, key, value = (
            np.array(
                np.hsplit(
                    apply_linear(f"{prefix}.attention.self.{name}", states), config["num_attention_heads"]
                )
            )
            for name in ("query", "key", "value")
        )
        attention = np.exp(query @ key.mT / math.sqrt(query.shape[-1]))
        context = np.hstack(attention / attention.sum(-1, keepdims=True) @ value)
        states = states + apply_linear(f"{prefix}.attention.output.dense", context)
        states = apply_norm(f"{prefix}.attention.output.LayerNorm", states)
        hidden = apply_linear(f"{prefix}.intermediate.dense", states)
        hidden *= (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
        states = apply_norm(
            f"{prefix}.output.LayerNorm", states + apply_linear(f"{prefix}.output.dense", hidden)
        )
    return states


def compute_logit(config, weights, token_ids, type_ids):
    dense, projection = _get_classifier_layers(config)
    first_state = compute_hidden_states(config, weights, token_ids, type_ids)[0]
    pooled = np.tanh(weights[f"{dense}.weight"] @ first_state + weights[f"{dense}.bias"])
    return (weights[f"{projection}.weight"] @ pooled + weights[f"{projection}.bias"]).item()


def _get_classifier_layers(config):
    is_bert = config["model_type"] == "bert"
    return ("pooler.dense", "classifier") if is_bert else ("classifier.dense", "classifier.out_proj")
