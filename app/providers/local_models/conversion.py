"""Converts a BERT or XLM-RoBERTa checkpoint from safetensors to a CTranslate2 int8 model, with NumPy."""

import json
import shutil
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy from ctranslate2 import specs
lazy from numpy.typing import NDArray
lazy from safetensors import deserialize
lazy from safetensors.numpy import save

REQUIRED_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# The pooling mode and the prompts of a Sentence Transformers model.
_POOLING_FILE, _PROMPTS_FILE = OPTIONAL_FILES = ("1_Pooling/config.json", "config_sentence_transformers.json")
METADATA_FILE = "metadata.json"
CLASSIFIER_FILE = "classifier.safetensors"

# By model type: the layers of the classification head, which are a dense layer with tanh and a projection.
_CLASSIFIER_LAYERS = {
    "bert": ("pooler.dense", "classifier"),
    "xlm-roberta": ("classifier.dense", "classifier.out_proj"),
}

type _Weights = dict[str, NDArray[np.float32]]


def convert_model(source_directory: Path, output_directory: Path) -> None:
    """Write the encoder, tokenizer, metadata and any classification head to `output_directory`.

    Raises `ValueError` for an unsupported architecture.
    """
    config = json.loads((source_directory / "config.json").read_bytes())
    architecture = (
        config.get("model_type"),
        config.get("hidden_act"),
        config.get("position_embedding_type", "absolute"),
    )
    if architecture[0] not in _CLASSIFIER_LAYERS or architecture[1:] != ("gelu", "absolute"):
        raise ValueError(
            f"model_type, hidden_act and position_embedding_type are {architecture}; "
            "expected 'bert' or 'xlm-roberta', 'gelu' and 'absolute'."
        )
    weights = {
        name.removeprefix("bert.").removeprefix("roberta."): tensor.astype(np.float32, copy=False)
        for name, tensor in _load_tensors(source_directory / "model.safetensors").items()
    }
    spec = _build_encoder_spec(config, weights)
    max_tokens = len(spec.encoder.position_encodings.encodings)
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(output_directory))
    shutil.copyfile(source_directory / "tokenizer.json", output_directory / "tokenizer.json")

    dense, projection = _CLASSIFIER_LAYERS[config["model_type"]]
    if len(weights.get(f"{projection}.bias", ())) == 1:
        classifier = {
            f"{role}.{part}": weights[f"{layer}.{part}"]
            for role, layer in (("dense", dense), ("projection", projection))
            for part in ("weight", "bias")
        }
        (output_directory / CLASSIFIER_FILE).write_bytes(save(classifier))
    pooling = _read_optional_json(source_directory / _POOLING_FILE)
    metadata = {
        "max_tokens": max_tokens,
        "dimension": config["hidden_size"],
        "uses_cls_pooling": bool(pooling.get("pooling_mode_cls_token")),
        "prompts": _read_optional_json(source_directory / _PROMPTS_FILE).get("prompts", {}),
    }
    (output_directory / METADATA_FILE).write_text(json.dumps(metadata))


def _read_optional_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _load_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """Return the tensors in `path`. NumPy lacks bfloat16, which is the upper half of a float32."""
    return {
        name: (
            (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
            if tensor["dtype"] == "BF16"
            else np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
        ).reshape(tensor["shape"])
        for name, tensor in deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
        if not name.endswith("_ids")  # Integer buffers such as position_ids are not weights.
    }


def _build_encoder_spec(config: dict[str, Any], weights: _Weights) -> Any:
    def set_linear(spec: Any, *layer_names: str) -> None:
        spec.weight = np.concatenate([weights[f"{name}.weight"] for name in layer_names])
        spec.bias = np.concatenate([weights[f"{name}.bias"] for name in layer_names])

    def set_layer_norm(spec: Any, layer_name: str) -> None:
        spec.gamma, spec.beta = weights[f"{layer_name}.weight"], weights[f"{layer_name}.bias"]

    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["embeddings.word_embeddings.weight"]
    encoder.embeddings[1].weight = weights["embeddings.token_type_embeddings.weight"]
    # XLM-RoBERTa numbers positions from the padding index plus one.
    first_position = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
    encoder.position_encodings.encodings = weights["embeddings.position_embeddings.weight"][first_position:]
    set_layer_norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
    for index, layer in enumerate(encoder.layer):
        prefix = f"encoder.layer.{index}"
        attention = layer.self_attention
        set_linear(
            attention.linear[0], *(f"{prefix}.attention.self.{part}" for part in ("query", "key", "value"))
        )
        set_linear(attention.linear[1], f"{prefix}.attention.output.dense")
        set_layer_norm(attention.layer_norm, f"{prefix}.attention.output.LayerNorm")
        set_linear(layer.ffn.linear_0, f"{prefix}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{prefix}.output.dense")
        set_layer_norm(layer.ffn.layer_norm, f"{prefix}.output.LayerNorm")
    spec = specs.TransformerEncoderModelSpec(encoder)
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    # The encoder receives token ids, so only the size of its vocabulary matters.
    spec.register_vocabulary(map(str, range(spec.get_vocabulary_size())))
    spec.config.unk_token = "0"
    return spec
