"""The PyTorch side of the engine benchmark. Answers one JSON request on each line of standard input."""

import json
import sys
import time
from collections import OrderedDict

import torch
from safetensors.torch import load_file, save_file
from torch import nn


def network(name: str) -> nn.Module:
    """The same layers as Covey's, in the same order."""
    layers: list[tuple[str, nn.Module]]
    if name == "mlp":
        layers = [("fc1", nn.Linear(784, 200)), ("relu1", nn.ReLU()), ("fc2", nn.Linear(200, 200))]
        layers += [("relu2", nn.ReLU()), ("fc3", nn.Linear(200, 10))]
    else:
        layers = [("conv1", nn.Conv2d(1, 6, 5)), ("relu1", nn.ReLU()), ("pool1", nn.MaxPool2d(2))]
        layers += [("conv2", nn.Conv2d(6, 16, 5)), ("pool2", nn.MaxPool2d(2)), ("flatten", nn.Flatten())]
        layers += [("relu2", nn.ReLU()), ("fc1", nn.Linear(256, 120)), ("relu3", nn.ReLU())]
        layers += [("fc2", nn.Linear(120, 84)), ("relu4", nn.ReLU()), ("fc3", nn.Linear(84, 10))]
    return nn.Sequential(OrderedDict(layers))


def main() -> None:
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    for line in sys.stdin:
        request = json.loads(line)
        tensors = load_file(request["start"])
        x, y = tensors.pop("x"), tensors.pop("y").long()
        model = network(request["model"])
        model.load_state_dict(tensors)
        optimizer = torch.optim.SGD(model.parameters(), lr=request["lr"], momentum=request["momentum"])
        started = time.perf_counter()
        for _ in range(request["steps"]):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        elapsed = time.perf_counter() - started
        save_file(model.state_dict(), request["end"])
        print(json.dumps({"ms": 1000 * elapsed, "version": torch.__version__}), flush=True)


if __name__ == "__main__":
    main()
