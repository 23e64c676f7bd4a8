"""The side of transformers and PEFT in the language model benchmark."""

from typing import Any

import peft
import torch
import transformers
from torch.nn import functional as F
from torch_requests import Tensors, serve, timed

PREFIX = "base_model.model."


def load(name: str) -> Any:
    """With PEFT's default adapter for GPT-2, and without the dropout that Covey's decoder lacks."""
    base = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="sdpa", attn_pdrop=0, embd_pdrop=0, resid_pdrop=0
    )
    return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, fan_in_fan_out=True))


def sample(model: Any, prompts: torch.Tensor, request: dict[str, Any]) -> tuple[float, Tensors]:
    drawing = {"do_sample": True, "top_k": 0, "top_p": 1.0} if request["temperature"] else {"do_sample": False}
    how = {"max_new_tokens": request["tokens"], "eos_token_id": None, "pad_token_id": 0, **drawing}
    texts = []
    with torch.inference_mode():
        ms = timed(lambda: texts.append(model.generate(prompts, attention_mask=torch.ones_like(prompts), **how)), 1)
    return ms, {"answers": texts[0][:, prompts.shape[1] :].int()}


def train(model: Any, x: torch.Tensor, y: torch.Tensor, request: dict[str, Any]) -> tuple[float, Tensors]:
    optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], lr=request["lr"])

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x, use_cache=False).logits.flatten(0, 1), y.flatten()).backward()
        optimizer.step()

    ms = timed(step, request["steps"])
    return ms, {key.removeprefix(PREFIX): value for key, value in peft.get_peft_model_state_dict(model).items()}


models: dict[str, Any] = {}


def answer(request: dict[str, Any], tensors: Tensors) -> tuple[float, Tensors]:
    if request["model"] not in models:
        models[request["model"]] = load(request["model"])
    model, x, y = models[request["model"]], tensors.pop("x").long(), tensors.pop("y", None)
    peft.set_peft_model_state_dict(model, {PREFIX + key: value for key, value in tensors.items()})
    return sample(model.eval(), x, request) if y is None else train(model.train(), x, y.long(), request)


if __name__ == "__main__":
    serve(f"transformers {transformers.__version__} with PEFT {peft.__version__}", answer)
