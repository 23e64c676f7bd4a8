"""What Flower's clients and server compute in the federation benchmark."""

import os
from collections.abc import Callable

import torch
from lenet import LeNet, examples
from torch.nn import functional as F
from work_folder import SETTINGS, Arrays, read


def client(number: int) -> Callable[[Arrays, int], tuple[Arrays, int]]:
    torch.set_num_threads(max(1, (os.cpu_count() or 1) // SETTINGS["clients"]))
    data, model = read(f"client-{number}"), LeNet()
    (x, y), orders = examples(data), torch.from_numpy(data["orders"]).long()

    def fit(weights: Arrays, server_round: int) -> tuple[Arrays, int]:
        model.take(weights)
        optimizer = torch.optim.SGD(model.parameters(), lr=SETTINGS["lr"], momentum=SETTINGS["momentum"])
        for rows in orders[server_round - 1].split(SETTINGS["batchSize"]):
            optimizer.zero_grad()
            model.loss(x[rows], y[rows]).backward()
            optimizer.step()
        return model.arrays(), len(y)

    return fit


def evaluator() -> Callable[[Arrays], dict[str, float]]:
    (x, y), model = examples(read("test")), LeNet()

    def score(weights: Arrays) -> dict[str, float]:
        model.take(weights)
        with torch.inference_mode():
            logits = torch.cat([model(part) for part in x.split(256)])
        return {"loss": F.cross_entropy(logits, y).item(), "accuracy": (logits.argmax(1) == y).float().mean().item()}

    return score
