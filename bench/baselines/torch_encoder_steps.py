"""The side of timm and transformers in the engine benchmark."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers
from torch.nn import functional as F
from torch_requests import Tensors, serve, timed

Model = tuple[torch.nn.Module, Callable[[torch.Tensor], torch.Tensor]]


def resnet18(config: dict[str, Any], classes: int) -> Model:
    model = timm.create_model(config["architecture"], num_classes=classes)
    mean, std = (torch.tensor(config["pretrained_cfg"][key]).view(3, 1, 1) for key in ("mean", "std"))
    return model, lambda images: model((images - mean) / std)


def minilm(config: dict[str, Any], classes: int) -> Model:
    """With PyTorch's fused attention, and sentence-transformers' mean pooling."""
    settings = transformers.AutoConfig.for_model(
        **config, hidden_dropout_prob=0, attention_probs_dropout_prob=0, attn_implementation="sdpa", pad_token_id=None
    )
    bert = transformers.BertModel(settings, add_pooling_layer=False)
    classifier = torch.nn.Linear(settings.hidden_size, classes)
    model = torch.nn.ModuleDict({"bert": bert, "classifier": classifier})
    return model, lambda ids: classifier(F.normalize(bert(ids.long()).last_hidden_state.mean(1)))


models: dict[str, Model] = {}


def answer(request: dict[str, Any], tensors: Tensors) -> tuple[float, Tensors]:
    name, x, labels = request["model"], tensors.pop("x"), tensors.pop("y").long()
    if name not in models:
        models[name] = {"resnet18": resnet18, "minilm": minilm}[name](request["config"], request["classes"])
    model, forward = models[name]
    model.train().load_state_dict(tensors)
    optimizer = torch.optim.SGD(model.parameters(), lr=request["lr"])

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(forward(x), labels).backward()
        optimizer.step()

    ms = timed(step, request["steps"])
    return ms, dict(model.named_parameters())


if __name__ == "__main__":
    serve(f"PyTorch {torch.__version__}", answer)
