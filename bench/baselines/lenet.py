"""Covey's `lenet`, with its layers in the same order."""

import torch
from torch.nn import functional as F
from work_folder import Arrays


class LeNet(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = torch.nn.Conv2d(1, 6, 5), torch.nn.Conv2d(6, 16, 5)
        self.fc1, self.fc2, self.fc3 = torch.nn.Linear(256, 120), torch.nn.Linear(120, 84), torch.nn.Linear(84, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.conv2(F.max_pool2d(self.conv1(x).relu(), 2)), 2).flatten(1).relu()
        return self.fc3(self.fc2(self.fc1(x).relu()).relu())

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(self(x), y)

    def take(self, weights: Arrays) -> None:
        self.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})

    def arrays(self) -> Arrays:
        return {name: value.numpy() for name, value in self.state_dict().items()}


def examples(arrays: Arrays) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"]).long()
