"""A site with its own PyTorch loop, in a job whose model is `lenet`.

pip install ./python torch
python examples/pytorch_site.py INVITE train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz
"""

import gzip
import sys
from pathlib import Path

import torch
from covey_client import Data, Score, Task, Trained, join
from torch import nn
from torch.nn.functional import cross_entropy, max_pool2d, relu


def read_idx(path: str, header_bytes: int) -> torch.Tensor:
    raw = Path(path).read_bytes()
    return torch.frombuffer(bytearray(gzip.decompress(raw) if path.endswith(".gz") else raw), dtype=torch.uint8)[
        header_bytes:
    ]


class LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)
        self.fc1, self.fc2, self.fc3 = nn.Linear(256, 120), nn.Linear(120, 84), nn.Linear(84, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = max_pool2d(relu(self.conv2(max_pool2d(relu(self.conv1(x)), 2))), 2)
        return self.fc3(relu(self.fc2(relu(self.fc1(x.flatten(1))))))


invitation, images_path, labels_path = sys.argv[1:]
images, labels = read_idx(images_path, 16).reshape(-1, 1, 28, 28) / 255, read_idx(labels_path, 8).long()
tested = torch.arange(len(labels)) % 5 == 0
model = LeNet()
torch.manual_seed(1)


def load(task: Task) -> None:
    model.load_state_dict({name: torch.tensor(values) for name, values in task.weights.items()})


def train(task: Task) -> Trained:
    load(task)
    x, y, losses = images[~tested], labels[~tested], []
    optimizer = torch.optim.SGD(model.parameters(), lr=task.job["train"]["optimizer"]["lr"], momentum=0.9)
    for batch in torch.randperm(len(y)).split(task.job["train"]["batchSize"]):
        optimizer.zero_grad()
        loss = cross_entropy(model(x[batch]), y[batch])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"round {task.round}: loss {sum(losses) / len(losses):.3f}", flush=True)
    return Trained(model.state_dict(), rows=len(y), loss=sum(losses) / len(losses))


@torch.no_grad()
def evaluate(task: Task) -> Score:
    load(task)
    return Score.from_logits(model(images[tested]), labels[tested])


data = Data.images((1, 28, 28), labels[~tested])
weights = join(invitation, data=data, train=train, evaluate=evaluate, state="pytorch-site")
if weights:
    torch.save({name: torch.tensor(values) for name, values in weights.items()}, "lenet.pt")
    print("Saved lenet.pt")
