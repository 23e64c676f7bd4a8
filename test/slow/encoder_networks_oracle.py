"""Saves encoders with the outputs and gradients that transformers or timm gives them.

python encoder_networks_oracle.py FOLDER NAME...

A name is one of the small random models below, or a name on the Hugging Face Hub.
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from timm.models._hub import save_config_for_hf
from torch.nn import functional as F

CLASSES = 3
# At 224 pixels, some of a ResNet's millions of ReLUs get inputs within rounding of 0, where the gradient jumps.
REAL_RESNET_SIZE = 64
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {**SIZES, "intermediate_size": 24, "vocab_size": 50, "max_position_embeddings": 12}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 1]}

CONFIGS: dict[str, Callable[[], Any]] = {
    "bert": lambda: hf.BertConfig(**TEXT),
    "sentence": lambda: hf.BertConfig(**TEXT),
    "roberta": lambda: hf.RobertaConfig(**TEXT, type_vocab_size=1, hidden_act="gelu_new"),
    "distilbert": lambda: hf.DistilBertConfig(dim=16, n_layers=2, n_heads=2, hidden_dim=24, vocab_size=50),
    "vit": lambda: hf.ViTConfig(**SIZES, intermediate_size=24, image_size=12, patch_size=4, qkv_bias=False),
    "dinov2": lambda: hf.Dinov2Config(**SIZES, image_size=20, patch_size=4),
    "resnet-basic": lambda: hf.ResNetConfig(**STAGES, layer_type="basic", downsample_in_first_stage=True),
    "resnet-bottleneck": lambda: hf.ResNetConfig(**STAGES),
}
PROCESSORS: dict[str, Callable[[], Any]] = {
    "vit": lambda: hf.ViTImageProcessor(size={"height": 12, "width": 12}),
    "dinov2": lambda: hf.BitImageProcessor(size={"shortest_edge": 14}, crop_size={"height": 12, "width": 12}),
    "resnet": lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 24}),
}
TIMM = {"timm-basic": "resnet18", "timm-bottleneck": "resnext50_32x4d"}
SENTENCE_FILES = {
    "modules.json": [{"type": f"sentence_transformers.models.{m}"} for m in ("Transformer", "Pooling", "Normalize")],
    "1_Pooling/config.json": {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True},
}


def randomize(model: torch.nn.Module) -> None:
    """New models have biases of 0 and scales of 1, which would hide a mistake."""
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.add_(0.1 * torch.randn_like(tensor))


def prepare(x: torch.Tensor, size: int, mode: str, mean: Any, std: Any) -> torch.Tensor:
    resized = F.interpolate(x, size, mode=mode, antialias=True).clamp(0, 1)
    return (resized - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)


def open_timm(name: str, folder: Path) -> tuple[Any, torch.Tensor, Callable[[], torch.Tensor]]:
    if name in TIMM:
        arguments: Any = {"layers": [1, 2, 1, 1], "channels": [16, 16, 16, 32]}
        overlay = {"input_size": (3, 48, 48)}
        model = timm.create_model(TIMM[name], num_classes=CLASSES, pretrained_cfg_overlay=overlay, **arguments)
        randomize(model)
        save_config_for_hf(model, str(folder / "config.json"), model_args=arguments)
    else:
        model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=CLASSES)
        shutil.copy(hf_hub_download(name, "config.json"), folder)
    data = timm.data.resolve_model_data_config(model)
    size = data["input_size"][1] if name in TIMM else REAL_RESNET_SIZE
    x = torch.rand(3, 1, 28, 28) if name in TIMM else torch.rand(3, 3, size, size)
    pixels = prepare(x, size, data["interpolation"], data["mean"], data["std"])
    return model, x, lambda: model(pixels.to(model.fc.weight.dtype))


def open_image_model(name: str, config: Any, folder: Path) -> tuple[Any, torch.Tensor, Callable[[], torch.Tensor]]:
    model = open_transformers_model(hf.AutoModelForImageClassification, name, config, folder)
    if name in CONFIGS:
        PROCESSORS[config.model_type]().save_pretrained(folder)
    else:
        shutil.copy(hf_hub_download(name, "preprocessor_config.json"), folder)
    processor = hf.AutoImageProcessor.from_pretrained(folder)
    x = torch.rand(3, 3, 30, 26)
    size = processor(x[0], return_tensors="pt").pixel_values.shape[-1]
    mode = {2: "bilinear", 3: "bicubic"}[int(processor.resample)]
    pixels = prepare(x, size, mode, processor.image_mean, processor.image_std)
    return model, x, lambda: model(pixels.to(model.dtype)).logits


def open_text_model(name: str, config: Any, folder: Path) -> tuple[Any, torch.Tensor, Callable[[], torch.Tensor]]:
    model = open_transformers_model(hf.AutoModelForSequenceClassification, name, config, folder)
    mask = torch.arange(9) < torch.tensor([[9], [4], [1]])
    ids = torch.randint(2, config.vocab_size, mask.shape).where(mask, config.pad_token_id)
    x = ids.where(mask, -1).int()
    if not name.startswith("sentence"):
        return model, x, lambda: model(ids, attention_mask=mask.long()).logits

    (folder / "1_Pooling").mkdir()
    for file, content in SENTENCE_FILES.items():
        text = json.dumps(content) if name in CONFIGS else Path(hf_hub_download(name, file)).read_text()
        (folder / file).write_text(text)
    model.bert.pooler = None

    def classify_mean() -> torch.Tensor:
        states = model.bert(ids, attention_mask=mask.long()).last_hidden_state
        return model.classifier(F.normalize((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)))

    return model, x, classify_mean


def open_transformers_model(auto_class: Any, name: str, config: Any, folder: Path) -> Any:
    if name not in CONFIGS:
        shutil.copy(hf_hub_download(name, "config.json"), folder)
        return auto_class.from_pretrained(name, config=config, ignore_mismatched_sizes=True)
    model = auto_class.from_config(config)
    randomize(model)
    config.save_pretrained(folder)
    return model


def read_as_saved(model: Any, state: dict[str, torch.Tensor], folder: Path) -> dict[str, torch.Tensor]:
    """In float32, and under the names of a checkpoint, which in transformers are not always those of the modules."""
    state = {key: value.float() if value.is_floating_point() else value.int() for key, value in state.items()}
    if not isinstance(model, hf.PreTrainedModel):
        return state
    model.save_pretrained(folder / "saved", state_dict=state)
    saved = {key: value.clone() for key, value in load_file(folder / "saved" / "model.safetensors").items()}
    shutil.rmtree(folder / "saved")
    return saved


def write_case(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    if name.startswith("timm"):
        model, x, forward = open_timm(name, folder)
    else:
        config = CONFIGS[name]() if name in CONFIGS else hf.AutoConfig.from_pretrained(name)
        config.num_labels = CLASSES
        open_model = open_text_model if hasattr(config, "vocab_size") else open_image_model
        model, x, forward = open_model(name, config, folder)
    # In float64, so that a difference is not PyTorch's own rounding.
    model.double()
    weighting = torch.randn(len(x), CLASSES)
    tensors = {"x": x, "weighting": weighting}

    def record(prefix: str, state: dict[str, torch.Tensor]) -> None:
        tensors.update({prefix + key: value for key, value in read_as_saved(model, state, folder).items()})

    record("state/", model.state_dict())
    buffers = {key: value for key, value in model.state_dict().items() if ".running_" in key}
    # Without BatchNorm, training differs only by its dropout, which no two libraries draw alike.
    for mode in ("eval", "train") if buffers else ("eval",):
        model.train(mode == "train").zero_grad()
        outputs = forward()
        (outputs * weighting).sum().backward()
        tensors[f"{mode}/outputs"] = outputs.detach().float()
        record(f"{mode}/gradient/", {key: p.grad for key, p in model.named_parameters() if p.grad is not None})
    if buffers:
        record("after/", buffers)
    save_file({key: value.contiguous() for key, value in tensors.items()}, folder / "expected.safetensors")


if __name__ == "__main__":
    for case in sys.argv[2:]:
        write_case(case, Path(sys.argv[1]) / case)
