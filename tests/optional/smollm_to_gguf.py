# /// script
# requires-python = ">=3.15"
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Downloads a SmolLM2 model and writes it as an 8-bit GGUF file for llama.cpp.

uv run tests/optional/smollm_to_gguf.py HuggingFaceTB/SmolLM2-360M-Instruct smollm2.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (registers the bfloat16 dtype with NumPy)
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

QUANTIZATION_TYPE = gguf.GGMLQuantizationType.Q8_0


def add_hyperparameters(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, model_directory):
    tokenizer = json.loads((model_directory / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special_tokens else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(model_directory, load_merges=True).add_to_gguf(writer)


def interleave_rows(weights, head_count):
    """Reorder the rows of each head for llama.cpp's rotary position embedding.

    Transformers pairs row i of a head with row i + half, whereas llama.cpp pairs adjacent rows.
    """
    return weights.reshape(head_count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_weights(writer, model_directory, config):
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(model_directory / "model.safetensors").items():
        weights = tensor.astype("float32")
        if head_count := rotary_head_counts.get(name.split(".")[-2]):
            weights = interleave_rows(weights, head_count)
        new_name = name_map.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(new_name, weights)
        else:
            writer.add_tensor(
                new_name, gguf.quantize(weights, QUANTIZATION_TYPE), raw_dtype=QUANTIZATION_TYPE
            )


def convert_model(repository_id, output_path):
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    model_directory = Path(snapshot_download(repository_id, allow_patterns=files))
    config = json.loads((model_directory / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output_path, "llama")
    add_hyperparameters(writer, config)
    add_vocabulary(writer, model_directory)
    add_weights(writer, model_directory, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert_model(*sys.argv[1:])
