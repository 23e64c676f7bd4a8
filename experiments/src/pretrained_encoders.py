"""Pretrained encoders over four skewed clients, beside PyTorch on pooled data and Covey's model from scratch.

    python experiments/src/pretrained_encoders.py sst2 --source FOLDER      # with train.tsv and test.tsv
    python experiments/src/pretrained_encoders.py fashion-mnist

Both of Covey's jobs are those that `covey init` writes. PyTorch reads its recipe from the encoder's job.
"""

import argparse
import csv
import gzip
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
import yaml
from PIL import Image

COVEY = Path(__file__).parents[2] / "dist/cli/main.js"
MODELS = {"sst2": "sentence-transformers/all-MiniLM-L6-v2", "fashion-mnist": "timm/resnet18.a1_in1k"}
CLIENTS = 4
TRAINING_IMAGES = 6000
TEST_IMAGES = 2000
BATCH_SIZE = 32

# The inputs and the labels, by the name of their split.
Splits = dict[str, tuple[Any, np.ndarray]]


def prepare_sst2(source: Path, out: Path) -> tuple[Path, Splits]:
    """Gives the files a header."""
    folder = out / "sst2"
    folder.mkdir(exist_ok=True)
    splits: Splits = {}
    for split in ["train", "test"]:
        rows = [line.split("\t") for line in (source / f"{split}.tsv").read_text().splitlines()]
        with open(folder / f"{split}.csv", "w", newline="") as file:
            csv.writer(file).writerows([["sentence", "label"], *rows])
        splits[split] = [text for text, _ in rows], np.array([int(label) for _, label in rows])
    return folder, splits


def prepare_fashion_mnist(source: Path, out: Path) -> tuple[Path, Splits]:
    """The first 6,000 training images, and the first 2,000 test images."""

    def read(name: str, header_bytes: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header_bytes)

    splits: Splits = {}
    for split, prefix, count in [("train", "train", TRAINING_IMAGES), ("test", "t10k", TEST_IMAGES)]:
        images = read(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        splits[split] = images[:count], read(f"{prefix}-labels-idx1-ubyte.gz", 8)[:count]
    path = out / "fashion-mnist.npz"
    (x_train, y_train), (x_test, y_test) = splits.values()
    np.savez(path, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return path, splits


def embed_texts(model: dict[str, Any], texts: list[str]) -> torch.Tensor:
    """As sentence-transformers does: the mean of the tokens, at unit length."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model["from"])
    network = transformers.AutoModel.from_pretrained(model["from"]).eval().requires_grad_(False)
    features = torch.empty(len(texts), network.config.hidden_size)
    for rows in torch.tensor([len(text) for text in texts]).argsort().split(BATCH_SIZE):
        batch = tokenizer(
            [texts[row] for row in rows], padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        sums = (network(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        features[rows] = torch.nn.functional.normalize(sums)
    return features


def embed_images(model: dict[str, Any], images: np.ndarray) -> torch.Tensor:
    """With timm's own transform for evaluation, at the job's image size."""
    network = timm.create_model(f"hf_hub:{model['from']}", pretrained=True, num_classes=0).eval().requires_grad_(False)
    network = network.to(memory_format=torch.channels_last)
    config = timm.data.resolve_data_config({"img_size": model["imageSize"]}, model=network)
    transform = timm.data.create_transform(**config)
    features = []
    for start in range(0, len(images), BATCH_SIZE):
        batch = [transform(Image.fromarray(image).convert("RGB")) for image in images[start : start + BATCH_SIZE]]
        features.append(network(torch.stack(batch).to(memory_format=torch.channels_last)))
    return torch.cat(features)


def train_pooled(job: dict[str, Any], splits: Splits) -> float:
    """A linear head on frozen features. Each round is one step of Adam on as many rows as all clients take."""
    assert job["model"]["finetune"] == "head" and job["method"]["name"] == "fedadam" and job["train"]["steps"] == 1
    embed = embed_images if "imageSize" in job["model"] else embed_texts
    (x, y), (test_x, test_y) = [
        (embed(job["model"], inputs), torch.tensor(labels).long()) for inputs, labels in splits.values()
    ]
    torch.manual_seed(1)
    head = torch.nn.Linear(x.shape[1], int(y.max()) + 1)
    optimizer = torch.optim.Adam(head.parameters(), lr=job["method"]["lr"], betas=(0.9, 0.99), eps=1e-3)
    for _ in range(job["rounds"]):
        rows = torch.randperm(len(x))[: CLIENTS * job["train"]["batchSize"]]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(x[rows]), y[rows]).backward()
        optimizer.step()
    return float((head(test_x).argmax(1) == test_y).float().mean())


def run_covey(*arguments: object) -> list[dict[str, Any]]:
    command = ["node", str(COVEY), *map(str, arguments), "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def write_job(path: Path, data: Path, *settings: str) -> Path:
    path.unlink(missing_ok=True)
    flags = [flag for setting in [f"clients.count={CLIENTS}", *settings] for flag in ["--set", setting]]
    run_covey("init", data, "--out", path, *flags)
    return path


def simulate(job: Path) -> float:
    events = run_covey("simulate", job, "--out", job.with_suffix(""), "--backend", "cpu", "--workers", 1)
    return float(events[-1]["metrics"]["accuracy"])


def main() -> None:
    arms = ["encoder", "pytorch", "scratch"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", choices=MODELS)
    parser.add_argument("--source", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--out", type=Path, default=Path("runs/pretrained-encoders"))
    parser.add_argument("--arms", nargs="+", choices=arms, default=arms)
    options = parser.parse_args()
    name, out = options.dataset, options.out
    out.mkdir(parents=True, exist_ok=True)
    data, splits = (prepare_sst2 if name == "sst2" else prepare_fashion_mnist)(options.source, out)

    for arm in options.arms:
        settings = [] if arm == "scratch" else [f"model={MODELS[name]}"]
        job = write_job(out / f"{name}-{arm}.yaml", data, *settings)
        accuracy = train_pooled(yaml.safe_load(job.read_text()), splits) if arm == "pytorch" else simulate(job)
        print(f"{name}, {arm}: {accuracy:.2%}", flush=True)


if __name__ == "__main__":
    main()
