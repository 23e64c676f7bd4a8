"""The PyTorch side of the engine and GPU benchmarks. Its models have Covey's layers, in the same order.

python torch_steps.py [DEVICE]
"""

import sys
from typing import Any

import torch
from torch.nn import functional as F
from torch_requests import Tensors, serve, timed


def mlp(w: Tensors, x: torch.Tensor) -> torch.Tensor:
    for layer in ("fc1", "fc2"):
        x = F.linear(x, w[f"{layer}.weight"], w[f"{layer}.bias"]).relu()
    return F.linear(x, w["fc3.weight"], w["fc3.bias"])


def lenet(w: Tensors, x: torch.Tensor) -> torch.Tensor:
    x = F.max_pool2d(F.conv2d(x, w["conv1.weight"], w["conv1.bias"]).relu(), 2)
    x = F.max_pool2d(F.conv2d(x, w["conv2.weight"], w["conv2.bias"]), 2)
    return mlp(w, x.flatten(1).relu())


def gpt(w: Tensors, tokens: torch.Tensor) -> torch.Tensor:
    """With PyTorch's fused attention, LayerNorm and GELU."""

    def dense(name: str, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(w[f"{name}.bias"], x, w[f"{name}.weight"])

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    rows, time = tokens.shape
    table = w["transformer.wte.weight"]
    x = (F.embedding(tokens, table) + w["transformer.wpe.weight"][:time]).flatten(0, 1)
    for block in (f"transformer.h.{layer}" for layer in range(4)):
        parts = dense(f"{block}.attn.c_attn", norm(f"{block}.ln_1", x)).chunk(3, dim=1)
        queries, keys, values = (part.view(rows, time, 4, -1).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + dense(f"{block}.attn.c_proj", mixed.transpose(1, 2).reshape(x.shape))
        inner = F.gelu(dense(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x)), approximate="tanh")
        x = x + dense(f"{block}.mlp.c_proj", inner)
    return F.linear(norm("transformer.ln_f", x), table)


def answer(request: dict[str, Any], tensors: Tensors) -> tuple[float, Tensors]:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    weights = {name: tensor.to(device) for name, tensor in tensors.items()}
    x, y = weights.pop("x"), weights.pop("y")
    if request["model"] == "matmul":
        return timed(lambda: torch.mm(x, y, out=weights["product"]), request["steps"]), weights
    labels = y.long().flatten()
    model = {"mlp": mlp, "lenet": lenet, "gpt": gpt}[request["model"]]
    parameters = [weight.requires_grad_() for weight in weights.values()]
    optimizer = torch.optim.SGD(parameters, lr=request["lr"], momentum=request["momentum"])

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(weights, x), labels).backward()
        optimizer.step()

    return timed(step, request["steps"]), weights


if __name__ == "__main__":
    # By default cuDNN rounds a convolution's operands to 10 bits.
    torch.backends.cudnn.allow_tf32 = False
    serve(f"PyTorch {torch.__version__}", answer)
