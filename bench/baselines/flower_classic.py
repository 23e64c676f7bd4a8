"""Flower's older runtime, `start_server` and `start_client`: `server ADDRESS` or `client ADDRESS NUMBER`."""

import sys
from importlib import import_module
from typing import Any

from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg
from work_folder import SETTINGS, Arrays, end_round, read, write_result

work = import_module(SETTINGS["work"])


def named(arrays: list[Any]) -> Arrays:
    return dict(zip(SETTINGS["names"], arrays, strict=True))


def listed(weights: Arrays) -> list[Any]:
    return [weights[name] for name in SETTINGS["names"]]


class FlowerClient(NumPyClient):  # type: ignore[misc]
    def __init__(self, number: int) -> None:
        self.train = work.client(number)

    def fit(self, parameters: list[Any], config: dict[str, int]) -> tuple[list[Any], int, dict[str, float]]:
        weights, count = self.train(named(parameters), config["round"])
        return listed(weights), count, {}


def serve(address: str) -> None:
    score = work.evaluator()

    def after(server_round: int, arrays: list[Any], _config: object) -> None:
        if server_round > 0:
            end_round(score(named(arrays)))
        if server_round == SETTINGS["rounds"]:
            write_result(named(arrays))

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=SETTINGS["clients"],
        min_available_clients=SETTINGS["clients"],
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters(listed(read("start"))),
        on_fit_config_fn=lambda server_round: {"round": server_round},
        evaluate_fn=after,
    )
    start_server(server_address=address, config=ServerConfig(num_rounds=SETTINGS["rounds"]), strategy=strategy)


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve(sys.argv[2])
    else:
        client = FlowerClient(int(sys.argv[3])).to_client()
        start_client(server_address=sys.argv[2], client=client, insecure=True)
