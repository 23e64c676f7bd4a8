"""Runs client.py under Flower. The server saves flower-model.npz and flower-metrics.json.

python with_flower.py 127.0.0.1:8080      # the server
python with_flower.py 127.0.0.1:8080 1    # client 1, and likewise 2 and 3
"""

import json
import sys
from pathlib import Path

import numpy as np
from flwr.client import start_client
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg


def weighted_average(results):
    examples = sum(count for count, _ in results)
    return {name: sum(count * metrics[name] for count, metrics in results) / examples for name in results[0][1]}


def run_server(address):
    strategy = FedAvg(
        # In place, Flower casts each client's fraction to the array's type, which sets integer buffers to 0.
        inplace=False,
        min_available_clients=3,
        min_fit_clients=3,
        min_evaluate_clients=3,
        on_fit_config_fn=lambda server_round: {"lr": 0.05, "server_round": server_round},
        fit_metrics_aggregation_fn=weighted_average,
        evaluate_metrics_aggregation_fn=weighted_average,
        evaluate_fn=lambda server_round, parameters, config: np.savez("flower-model.npz", *parameters),
    )
    history = start_server(server_address=address, config=ServerConfig(num_rounds=5), strategy=strategy)
    curves = {"loss": history.losses_distributed, **history.metrics_distributed, **history.metrics_distributed_fit}
    Path("flower-metrics.json").write_text(json.dumps({name: curve[-1][1] for name, curve in curves.items()}))


if len(sys.argv) == 2:
    run_server(sys.argv[1])
else:
    from client import FlowerClient

    start_client(server_address=sys.argv[1], client=FlowerClient(int(sys.argv[2])).to_client())
