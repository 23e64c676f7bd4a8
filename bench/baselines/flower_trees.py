"""Flower's federated XGBoost, by bagging or cyclic training: `server ADDRESS` or `client ADDRESS NUMBER`.

It uses `start_server`, which keeps each client's process and rows between rounds.
"""

import sys
from typing import Any

import xgboost
from flwr.client import Client, start_client
from flwr.common import Code, FitIns, FitRes, Parameters, Status
from flwr.server import ServerConfig, SimpleClientManager, start_server
from flwr.server.strategy import FedXgbBagging, FedXgbCyclic
from work_folder import SETTINGS
from xgboost_trees import PARAMETERS, load_rows, write_test_margins

IS_BAGGING = SETTINGS["strategy"] == "bagging"
# The clients share the machine's cores. They start from the pooled rate of positives, and not from their own.
CLIENT_PARAMETERS = {**PARAMETERS, "nthread": 1, "base_score": SETTINGS["positiveRate"]}


def load_booster(model: bytes) -> Any:
    booster = xgboost.Booster(CLIENT_PARAMETERS)
    booster.load_model(bytearray(model))
    return booster


class TreeClient(Client):  # type: ignore[misc]
    def __init__(self, number: int) -> None:
        self.rows = load_rows([f"client-{number}"])

    def fit(self, ins: FitIns) -> FitRes:
        if ins.parameters.tensors:
            booster = load_booster(ins.parameters.tensors[0])
            booster.update(self.rows, booster.num_boosted_rounds())
        else:
            booster = xgboost.train(CLIENT_PARAMETERS, self.rows, 1)
        trees = booster.num_boosted_rounds()
        sent = booster[trees - 1 : trees] if IS_BAGGING else booster
        parameters = Parameters(tensors=[bytes(sent.save_raw("json"))], tensor_type="")
        return FitRes(Status(Code.OK, ""), parameters, self.rows.num_row(), {})


class OrderedClientManager(SimpleClientManager):  # type: ignore[misc]
    """Cyclic training takes turns, so the clients must come in the same order in every round."""

    def sample(self, num_clients: int, min_num_clients: int | None = None, criterion: object = None) -> list[Any]:
        self.wait_for(SETTINGS["clients"])
        return list(self.clients.values())


def serve(address: str) -> None:
    class Strategy(FedXgbBagging if IS_BAGGING else FedXgbCyclic):  # type: ignore[misc]
        def evaluate(self, server_round: int, parameters: Parameters) -> None:
            if server_round == SETTINGS["rounds"]:
                write_test_margins(load_booster(parameters.tensors[0]))

    strategy = Strategy(
        fraction_evaluate=0,
        min_fit_clients=SETTINGS["clients"],
        min_available_clients=SETTINGS["clients"],
        accept_failures=False,
        initial_parameters=Parameters(tensors=[], tensor_type=""),
    )
    config = ServerConfig(num_rounds=SETTINGS["rounds"])
    start_server(server_address=address, config=config, strategy=strategy, client_manager=OrderedClientManager())


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve(sys.argv[2])
    else:
        start_client(server_address=sys.argv[2], client=TreeClient(int(sys.argv[3])), insecure=True)
