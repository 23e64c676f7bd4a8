"""These use a stand-in for Flower's NumPyClient. test/slow/flower.test.ts runs the real one."""

from types import SimpleNamespace

import numpy as np
import pytest
from covey_client import CoveyError, Evaluated, Task
from covey_client.flower import FlowerSite


class Client:
    def __init__(self, count=12):
        self.count = count

    def get_parameters(self, config):
        return [np.full(1, i, np.float32) for i in range(self.count)]

    def fit(self, parameters, config):
        return [each + config["step"] * config["server_round"] for each in parameters], 3, {"train_loss": 1.5}

    def evaluate(self, parameters, config):
        return float(parameters[-1][0]), 2, {"accuracy": 0.5}

    def to_client(self):
        return SimpleNamespace(numpy_client=self)


@pytest.mark.parametrize("client", [Client(), Client().to_client()])
def test_arrays_keep_their_order_whatever_the_order_of_their_names(client):
    site = FlowerSite(client, None)
    task = Task(2, dict(sorted(site.weights.items())), {}, {}, {"step": 50})
    trained = site.train(task)
    assert {name: each[0] for name, each in trained.weights.items()} == {str(i): 100 + i for i in range(12)}
    assert (trained.rows, trained.loss, trained.metrics) == (3, None, {"train_loss": 1.5})
    assert site.evaluate(task) == Evaluated(2, 11, {"accuracy": 0.5})


def test_initial_parameters_stand_in_for_get_parameters_and_name_the_arrays():
    with pytest.raises(CoveyError, match="Pass initial_parameters"):
        FlowerSite(Client(0), None)
    site = FlowerSite(Client(0), {"weight": np.zeros(1), "bias": np.ones(1)})
    assert site.train(Task(1, site.weights, {}, {}, {"step": 1})).weights == {"weight": 1, "bias": 2}


@pytest.mark.parametrize(("result", "problem"), [(([], 1, {}), "returned 0 arrays"), (([], 1), "must return")])
def test_a_wrong_result_is_explained(result, problem):
    client = Client()
    client.fit = lambda parameters, config: result
    site = FlowerSite(client, None)
    with pytest.raises(CoveyError, match=problem):
        site.train(Task(1, site.weights, {}, {}))


def test_what_is_not_a_numpy_client_is_refused():
    plain = Client()
    plain.to_client = lambda: plain
    for wrong in (plain, lambda context: Client()):
        with pytest.raises(CoveyError, match="takes a Flower NumPyClient"):
            FlowerSite(wrong, None)
