"""A Flower client, which knows nothing of Covey. Its data is synthetic."""

import torch
from flwr.client import NumPyClient
from torch import nn
from torch.nn.functional import cross_entropy

TEST_ROWS = 100


class FlowerClient(NumPyClient):
    def __init__(self, partition):
        self.x = torch.randn(TEST_ROWS * 2 + 150 * partition, 8, generator=torch.Generator().manual_seed(partition))
        self.y = (self.x[:, 0] * self.x[:, 1] > 0).long()
        self.test_rows = TEST_ROWS + 20 * partition
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(8, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, 32), nn.GELU())
        self.net.append(nn.Linear(32, 2))

    def get_parameters(self, config):
        return [values.numpy() for values in self.net.state_dict().values()]

    def set_parameters(self, parameters):
        self.net.load_state_dict(dict(zip(self.net.state_dict(), map(torch.tensor, parameters), strict=True)))

    def fit(self, parameters, config):
        self.set_parameters(parameters)
        self.net.train()
        x, y = self.x[self.test_rows :], self.y[self.test_rows :]
        optimizer = torch.optim.SGD(self.net.parameters(), lr=config["lr"], momentum=0.9)
        generator = torch.Generator().manual_seed(config["server_round"])
        for batch in torch.randint(len(y), (20, 32), generator=generator):
            optimizer.zero_grad()
            loss = cross_entropy(self.net(x[batch]), y[batch])
            loss.backward()
            optimizer.step()
        return self.get_parameters({}), len(y), {"train_loss": loss.item()}

    def evaluate(self, parameters, config):
        self.set_parameters(parameters)
        x, y = self.x[: self.test_rows], self.y[: self.test_rows]
        with torch.no_grad():
            logits = self.net.eval()(x)
        return cross_entropy(logits, y).item(), len(y), {"accuracy": (logits.argmax(dim=1) == y).float().mean().item()}
