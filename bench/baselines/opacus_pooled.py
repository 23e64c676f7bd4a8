"""The Opacus side of the dp-sgd benchmark: logistic regression with DP-SGD on pooled rows.

It reads a list of trials as JSON, and writes each one's accuracies. Columns are encoded as Covey encodes declared ones.
"""

import json
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import torch
from opacus import GradSampleModule
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer

request = json.load(sys.stdin)


def encode_cell(feature: dict[str, Any], cell: str) -> list[float]:
    if "values" in feature:
        return [float(cell == str(value)) for value in feature["values"]]
    low, high = feature["range"]
    return [max(-2, min(2, 4 * (float(cell) - low) / (high - low) - 2))]


@cache
def read_table(path: str) -> tuple[torch.Tensor, torch.Tensor]:
    header, *lines = [line.split(",") for line in Path(path).read_text().splitlines()]
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    data = request["data"]
    x = [[value for each in data["features"] for value in encode_cell(each, row[each["name"]])] for row in rows]
    return torch.tensor(x), torch.tensor([data["labels"].index(row[data["label"]]) for row in rows])


@cache
def find_noise(epsilon: float, steps: int) -> float:
    noise: float = get_noise_multiplier(
        target_epsilon=epsilon, target_delta=1e-5, sample_rate=request["sampleRate"], steps=steps, accountant="prv"
    )
    return noise


def run(trial: dict[str, Any]) -> float:
    x, y = read_table(trial["train"])
    rate = request["sampleRate"]
    network = torch.nn.Linear(x.shape[1], 2)
    model = GradSampleModule(network)
    optimizer = DPOptimizer(
        torch.optim.SGD(model.parameters(), lr=trial["lr"]),
        noise_multiplier=find_noise(trial["epsilon"], trial["steps"]),
        max_grad_norm=1,
        expected_batch_size=round(rate * len(y)),
    )
    for _ in range(trial["steps"]):
        drawn = torch.rand(len(y)) < rate
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(model(x[drawn]), y[drawn]))
        optimizer.step()
    x, y = read_table(trial["test"])
    with torch.no_grad():
        return float((network(x).argmax(1) == y).float().mean())


warnings.simplefilter("ignore")
json.dump([[run(trial) for _ in range(trial["repeats"])] for trial in request["trials"]], sys.stdout)
