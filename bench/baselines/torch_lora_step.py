"""Two LoRA steps on one text, with PEFT and gradient checkpointing. Reads a JSON request, and prints the results."""

import json
import re
import sys
from pathlib import Path

import peft
import torch
import transformers
from torch_requests import timed


def read_peak_bytes() -> int:
    """The kernel's high-water mark, which unlike getrusage's does not start from the parent's."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    request = json.load(sys.stdin)
    torch.set_num_threads(request["threads"])
    base = transformers.AutoModelForCausalLM.from_pretrained(
        request["model"], dtype=getattr(torch, request["dtype"]), attn_implementation="sdpa"
    )
    base.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16)).train()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=request["lr"])
    ids = torch.tensor([request["ids"]])
    losses = []

    def step() -> None:
        optimizer.zero_grad()
        loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    step()
    seconds = timed(step, 1) / 1000
    name = f"PEFT {peft.__version__}"
    print(json.dumps({"name": name, "seconds": seconds, "peakBytes": read_peak_bytes(), "loss": losses[0]}))


if __name__ == "__main__":
    main()
