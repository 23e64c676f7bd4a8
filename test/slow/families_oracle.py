"""Saves a small random checkpoint of each family, and then says what transformers and PEFT make of Covey's files.

python families_oracle.py FOLDER

It prints "done" when the checkpoints are in FOLDER. Each line of its input is then a request in JSON, which it answers
with "done" once `out` has the files of language_oracle.py. With `quantized`, the base's weights are those of that file.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "fixtures"))

import torch
import transformers
from language_oracle import TEMPLATE, expect, tiny_tokenizer
from safetensors.torch import load_file, save_file

SIZES = dict(
    vocab_size=288,
    num_hidden_layers=2,
    hidden_size=32,
    intermediate_size=64,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=256,
    bos_token_id=0,
    eos_token_id=1,
    pad_token_id=None,
    initializer_range=0.2,
)
# Every prompt has more tokens than this.
WINDOW = 5
QWEN_WINDOW = dict(use_sliding_window=True, sliding_window=WINDOW, max_window_layers=1)


def yarn(**more: Any) -> dict[str, Any]:
    return dict(rope_type="yarn", rope_theta=100.0, factor=4.0, original_max_position_embeddings=64, **more)


def phi3(original_context: int, rotated: float) -> Any:
    pairs = range(int(4 * rotated))
    factors = dict(short_factor=[1 + i / 4 for i in pairs], long_factor=[2.0 + i for i in pairs])
    return transformers.Phi3Config(
        original_max_position_embeddings=original_context,
        rope_parameters=dict(rope_type="longrope", rope_theta=100.0, partial_rotary_factor=rotated, **factors),
        sliding_window=WINDOW,
        **SIZES,
    )


CONFIGS = {
    "gpt2": transformers.GPT2Config(
        vocab_size=288, n_layer=2, n_embd=32, n_head=4, bos_token_id=0, eos_token_id=1, initializer_range=0.2
    ),
    "llama-dynamic": transformers.LlamaConfig(rope_parameters=dict(rope_type="dynamic", factor=2.0), **SIZES),
    "mistral": transformers.MistralConfig(sliding_window=WINDOW, head_dim=16, **SIZES),
    "qwen2": transformers.Qwen2Config(rope_parameters=yarn(), tie_word_embeddings=True, **QWEN_WINDOW, **SIZES),
    "qwen3": transformers.Qwen3Config(head_dim=16, **QWEN_WINDOW, **SIZES),
    "qwen3-yarn": transformers.Qwen3Config(
        head_dim=16,
        attention_bias=True,
        rope_parameters=yarn(beta_fast=8, beta_slow=2, mscale=2.0, mscale_all_dim=0.5, truncate=False),
        **SIZES,
    ),
    "phi3": phi3(original_context=8, rotated=0.75),
    "phi3-short": phi3(original_context=128, rotated=1.0),
    # Greedy text passes this length, and some of the scored texts do.
    "phi3-switching": phi3(original_context=30, rotated=1.0),
    "gemma3": transformers.Gemma3TextConfig(
        head_dim=16,
        query_pre_attn_scalar=24,
        sliding_window=WINDOW,
        layer_types=["sliding_attention", "full_attention"],
        rope_parameters=dict(
            full_attention=dict(rope_type="linear", factor=8.0, rope_theta=1000.0),
            sliding_attention=dict(rope_type="default", rope_theta=50.0),
        ),
        **SIZES,
    ),
}


def save_checkpoints(folder: Path) -> None:
    torch.manual_seed(1)
    tokenizer = tiny_tokenizer(chat_template=TEMPLATE)
    for name, config in CONFIGS.items():
        model = transformers.AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.data += 0.2 * torch.randn_like(parameter)
        model.to(torch.bfloat16).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


def expand(base: str, quantized: str, folder: Path) -> str:
    """Copies a checkpoint, with the weights that a quantised file of Covey's stands for."""
    stored = load_file(quantized)
    weights = {}
    for name, original in load_file(Path(base) / "model.safetensors").items():
        weight = stored[name]
        if weight.dtype == torch.uint8:
            scales = stored[f"{name}.scales"].repeat_interleave(32, dim=1)
            if weight.shape == scales.shape:
                weight = (weight.float() - 128) * scales
            else:
                weight = (torch.stack([weight & 15, weight >> 4], dim=2).flatten(1).float() - 8) * scales
        is_conv1d = name.startswith("transformer.h.") and weight.dim() == 2
        weights[name] = (weight.T if is_conv1d else weight).float().contiguous()
        assert (weights[name] - original).abs().max() < original.abs().max() / 6, name
    shutil.copytree(base, folder)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


if __name__ == "__main__":
    save_checkpoints(Path(sys.argv[1]))
    print("done", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        base, out = request["base"], Path(request["out"])
        if "quantized" in request:
            base = expand(base, request["quantized"], out / "expanded")
        expect(base, request.get("adapter"), out)
        print("done", flush=True)
