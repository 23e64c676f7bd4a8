"""Sites with a PyTorch model that Covey does not know: a GRU that learns whether a sequence begins higher than it ends.

pip install ./python torch
python examples/python/gru.py            # three sites and a server, on this machine
python examples/python/gru.py INVITE 1   # site 1 of "covey server examples/python/job.yaml"
"""

import sys
from functools import partial
from pathlib import Path

import torch
from covey_client import Evaluated, Task, Trained, join, simulate
from torch import nn
from torch.nn.functional import cross_entropy


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10, 8)
        self.gru = nn.GRU(8, 16, batch_first=True)
        self.norm = nn.BatchNorm1d(16)
        self.head = nn.Linear(16, 2)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        _, state = self.gru(self.embedding(tokens))
        return self.head(self.norm(state[0]))


def create_site(number: int) -> partial:
    """`join`, with one site's model and synthetic data."""
    tokens = torch.randint(10, (100 + 256 * number, 4), generator=torch.Generator().manual_seed(number))
    labels = (tokens[:, 0] > tokens[:, -1]).long()
    test_x, test_y, train_x, train_y = tokens[:100], labels[:100], tokens[100:], labels[100:]
    torch.manual_seed(0)
    model = Net()

    def load(task: Task) -> None:
        model.load_state_dict({name: torch.tensor(values) for name, values in task.weights.items()})

    def train(task: Task) -> Trained:
        load(task)
        model.train()
        optimizer = torch.optim.Adam(model.parameters(), lr=task.config["lr"])
        losses = []
        for batch in torch.arange(len(train_y)).split(32) * task.config["epochs"]:
            optimizer.zero_grad()
            loss = cross_entropy(model(train_x[batch]), train_y[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return Trained(model.state_dict(), rows=len(train_y), loss=sum(losses) / len(losses))

    @torch.no_grad()
    def evaluate(task: Task) -> Evaluated:
        load(task)
        logits = model.eval()(test_x)
        accuracy = (logits.argmax(dim=1) == test_y).float().mean()
        return Evaluated(len(test_y), cross_entropy(logits, test_y).item(), metrics={"accuracy": accuracy})

    return partial(join, weights=model.state_dict(), train=train, evaluate=evaluate)


if len(sys.argv) == 3:
    create_site(int(sys.argv[2]))(sys.argv[1], state=f"gru-site-{sys.argv[2]}")
else:
    metrics = simulate(Path(__file__).with_name("job.yaml"), sites=[create_site(number) for number in (1, 2, 3)])
    for row in metrics.history:
        print(f"round {row['round']}: trainLoss {row['trainLoss']:.3f}, accuracy {row['accuracy']:.3f}")
    print(f"The model is in {metrics.out}.")
