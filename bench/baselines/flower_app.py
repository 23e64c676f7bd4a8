"""The app for Flower's current runtime, a SuperLink with SuperNodes."""

from importlib import import_module

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from work_folder import SETTINGS, Arrays, end_round, read, write_result

work = import_module(SETTINGS["work"])


def packed(weights: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(value) for name, value in weights.items()})


def unpacked(record: ArrayRecord) -> Arrays:
    return {name: value.numpy() for name, value in record.items()}


def train(message: Message, context: Context) -> Message:
    fit = work.client(context.node_config["number"])
    weights, count = fit(unpacked(message.content["arrays"]), message.content["config"]["server-round"])
    content = RecordDict({"arrays": packed(weights), "metrics": MetricRecord({"num-examples": count})})
    return Message(content, reply_to=message)


def main(grid: Grid, _context: Context) -> None:
    score, clients = work.evaluator(), SETTINGS["clients"]

    def after(server_round: int, arrays: ArrayRecord) -> None:
        if server_round > 0:
            end_round(score(unpacked(arrays)))

    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=clients, min_available_nodes=clients)
    result = strategy.start(grid, packed(read("start")), num_rounds=SETTINGS["rounds"], evaluate_fn=after)
    write_result(unpacked(result.arrays))


client = ClientApp()
server = ServerApp()
client.train()(train)
server.main()(main)
