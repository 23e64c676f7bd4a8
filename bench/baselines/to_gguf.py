"""Writes a SmolLM2 checkpoint as a 16-bit GGUF file, for llama.cpp.

python to_gguf.py CONFIG TOKENIZER WEIGHTS OUT
"""

import json
import sys
from pathlib import Path

import gguf
import torch
from safetensors import safe_open


def interleave_rotary_pairs(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates value i of a head with value i + width / 2, and llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def main(config_path: str, tokenizer_path: str, weights_path: str, out: str) -> None:
    config = json.loads(Path(config_path).read_text())
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads(Path(tokenizer_path).read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(weights_path, "pt") as weights:
        for name in weights.keys():  # noqa: SIM118, since this is no dict
            weight = weights.get_tensor(name)
            if heads := rotated_heads.get(name.split(".")[-2]):
                weight = interleave_rotary_pairs(weight, heads)
            values = weight.to(torch.float16 if weight.dim() == 2 else torch.float32).numpy()
            writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
