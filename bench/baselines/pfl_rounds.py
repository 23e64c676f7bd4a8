"""pfl-research's side of the cross-device benchmark. It runs alone, or once for each core under torchrun."""

import itertools
import os

import torch
from lenet import LeNet, examples
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm.base import NNAlgorithmParams
from pfl.algorithm.federated_averaging import FederatedAveraging
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.hyperparam.base import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel
from work_folder import SETTINGS, end_round, read, write_result

LEADS = os.environ.get("RANK", "0") == "0"


class PflLeNet(LeNet):
    def metrics(self, x: torch.Tensor, y: torch.Tensor) -> dict[str, Weighted]:
        """pfl calls this in its first round only, which is not timed."""
        with torch.no_grad():
            return {"loss": Weighted(self.loss(x, y).item() * len(y), len(y))}


class RoundTimingCallback(TrainingProcessCallback):  # type: ignore[misc]
    def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Metrics]:
        if LEADS:
            end_round({})
        return False, Metrics()


def main() -> None:
    data, model = read("visits"), PflLeNet()
    (x, y), visits = examples(data), torch.from_numpy(data["rows"]).long()
    model.take(read("start"))
    wrapped = PyTorchModel(model, torch.optim.SGD, torch.optim.SGD(model.parameters(), lr=1.0))
    users = FederatedDataset(lambda at: Dataset((x[visits[at]], y[visits[at]])), itertools.count().__next__)
    rounds = SETTINGS["rounds"]
    FederatedAveraging().run(
        algorithm_params=NNAlgorithmParams(
            central_num_iterations=rounds,
            evaluation_frequency=rounds,
            train_cohort_size=SETTINGS["perRound"],
            val_cohort_size=None,
        ),
        backend=SimulatedBackend(training_data=users, val_data=None),
        model=wrapped,
        model_train_params=NNTrainHyperParams(
            local_num_epochs=1, local_learning_rate=SETTINGS["lr"], local_batch_size=SETTINGS["batchSize"]
        ),
        model_eval_params=NNEvalHyperParams(local_batch_size=None),
        callbacks=[RoundTimingCallback()],
        send_metrics_to_platform=False,
    )
    if LEADS:
        write_result(model.arrays())


if __name__ == "__main__":
    main()
