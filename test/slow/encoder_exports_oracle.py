"""Prints the probabilities that transformers or timm gives with the folders of `covey export --merge`.

python encoder_exports_oracle.py JSON

JSON lists [kind, folder, inputs]. The inputs are texts, or the paths of images.
"""

import json
import sys

import timm
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional as F


def load_whole(auto_class: type, folder: str) -> torch.nn.Module:
    model, report = auto_class.from_pretrained(folder, output_loading_info=True)  # type: ignore[attr-defined]
    # DINOv2's mask token serves only its pretraining.
    assert all(name.endswith("mask_token") for name in report["missing_keys"]), report
    assert not report["unexpected_keys"], report
    return model


def classify_images(kind: str, folder: str, paths: list[str]) -> torch.Tensor:
    images = [Image.open(path).convert("RGB") for path in paths]
    if kind == "timm":
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return model(torch.stack([transform(image) for image in images]))
    batch = hf.AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt")
    return load_whole(hf.AutoModelForImageClassification, folder)(**batch).logits


def classify_texts(kind: str, folder: str, texts: list[str]) -> torch.Tensor:
    batch = hf.AutoTokenizer.from_pretrained(folder)(texts, padding=True, truncation=True, return_tensors="pt")
    if kind == "bert":
        return load_whole(hf.AutoModelForSequenceClassification, folder)(**batch).logits
    states = hf.AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    features = F.normalize((states * batch["attention_mask"][..., None]).sum(1))
    tensors = load_file(f"{folder}/model.safetensors")
    return F.linear(features, tensors["classifier.weight"], tensors["classifier.bias"])


def classify(kind: str, folder: str, inputs: list[str]) -> list[float]:
    logits = (classify_texts if kind in ("bert", "sentence") else classify_images)(kind, folder, inputs)
    return logits.softmax(1).flatten().tolist()


with torch.inference_mode():
    print(json.dumps([classify(*case) for case in json.loads(sys.argv[1])]))
