"""The tasks of federated averaging, around the site's own functions."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from .arrays import Weights, subtract, to_array
from .data import Data
from .errors import CoveyError, Unsupported
from .pooling import log_softmax, sum_rows

METHOD_VERSIONS = {"fedavg": 1, "fedavgm": 1, "fedadam": 1, "fedyogi": 1, "fedbuff": 1, "stats": 1, "evaluate": 1}
"""The supported methods and their versions. They differ only in what the server does."""

RANKERS = (
    "elstar",
    "unifar",
    "t-mkr",
    "fair-moe",
    "unpair-gr",
    "lasar",
    "calir",
    "realign",
    "intent-anony",
    "pre-route",
)


@dataclass(frozen=True)
class Task:
    round: int
    weights: Weights
    """The global model. An external one has the site's own names, order and types, and a built-in one PyTorch's."""
    job: dict[str, Any]
    """The job, with its defaults filled in. `job["train"]` is how the other sites train."""
    schema: dict[str, Any]
    """`classes` gives the label of each output. For a table, `scaled` gives the inputs."""
    config: dict[str, Any] = field(default_factory=dict)
    """An external model's `model.config`. Under FedProx it also has `proximal_mu`, for the site's loop to apply."""


@dataclass(frozen=True)
class Trained:
    weights: Mapping[str, Any]
    """Arrays or tensors, such as a `state_dict()`."""
    rows: int
    loss: float | None = None
    """A built-in model needs it."""
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """For an external model: numbers, each a mean over the rows."""


@dataclass(frozen=True)
class Evaluated:
    """How an external model did on a site's test rows. The server averages each number by the sites' rows."""

    rows: int
    loss: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    accuracy: float
    loss: float
    rows: int
    logits: np.ndarray | None = field(default=None, repr=False, compare=False)
    labels: np.ndarray | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_logits(cls, logits: Any, labels: Any) -> "Score":
        """A score that counts in every pooled metric. Only sums over the rows are sent.

        `logits` are `[rows, classes]`, and each label is an index into `task.schema["classes"]`.
        """
        values, indices = to_array(logits).astype(np.float64), to_array(labels)
        if values.ndim != 2 or indices.shape != values.shape[:1]:
            raise CoveyError(f"The logits have the shape {values.shape}, and the labels {indices.shape}.")
        if len(indices) == 0:
            return cls(0, 0, 0)
        if indices.dtype.kind not in "iub" or indices.min() < 0 or indices.max() >= values.shape[1]:
            raise CoveyError(f"Each label must be a class's index, from 0 to {values.shape[1] - 1}.")
        if not np.isfinite(values).all():
            return cls(0, math.nan, len(indices))
        indices = indices.astype(np.int64)
        accuracy = (values.argmax(axis=1) == indices).mean()
        loss = -log_softmax(values)[np.arange(len(indices)), indices].mean()
        return cls(float(accuracy), float(loss), len(indices), values, indices)


class Learner(Protocol):
    """A site's model and functions, as its connection to the server sees them."""

    description: dict[str, Any]
    """What the site tells the server on joining."""

    def check(self, job: dict[str, Any]) -> None:
        """Raises `Unsupported` unless the site can take part in this job."""

    def answer(
        self, name: str, request: dict[str, Any], round: int, job: dict[str, Any], schema: dict[str, Any]
    ) -> dict[str, Any]:
        """Runs a task, and returns the reply's `values` and `weight`."""

    def restore(self, weights: Weights) -> Weights:
        """The server's weights as the site's code takes them."""


def check_supported(job: dict[str, Any]) -> None:
    method = job["method"]["name"]
    data, described_tasks = job["data"], ("regression", "multilabel", "segmentation")
    # The method of an external model runs on the server alone.
    has_method = method in METHOD_VERSIONS or job["model"]["name"] == "external"
    needs = {
        f'the method "{method}" (it has {", ".join(METHOD_VERSIONS)})': not has_method,
        "exploration among clients": "explore" in job["method"],
        "frozen tensors": "freeze" in job["train"],
        "validation rows": "validationFraction" in data,
        f'the task "{data["task"]}"': data["task"] not in ("auto", "classification", *described_tasks),
        "regression": data["task"] == "regression",
        "several labels a row": data["task"] == "multilabel" or "labelColumns" in data or "labelSeparator" in data,
        "segmentation": data["task"] == "segmentation" or "masks" in data,
        "time series": "window" in data,
        "language models": job["model"]["name"] in ("gpt", "llama", "pretrained"),
        "ranking models": job["model"]["name"] in RANKERS,
    }
    if missing := [what for what, needed in needs.items() if needed]:
        raise Unsupported(f"the Python client does not support {' or '.join(missing)}")


def answer(
    name: str, task: Task, train: Callable[[Task], Trained], evaluate: Callable[[Task], Evaluated | Score] | None
) -> dict[str, Any]:
    """Runs a task and returns its reply. A loss that is not finite is sent as null, which the server refuses."""

    def finite(loss: float) -> float | None:
        return float(loss) if math.isfinite(loss) else None

    if name == "train":
        # Copied, because the site's function may train the arrays in place.
        before = {key: value.copy() for key, value in task.weights.items()}
        trained = train(task)
        if trained.loss is None:
            raise CoveyError("The job has a built-in model, so `train` must give its loss.")
        if trained.metrics:
            warnings.warn(f'Only "model: external" takes metrics: {", ".join(trained.metrics)}.', stacklevel=2)
        return {
            "values": {"delta": subtract(trained.weights, before), "loss": finite(trained.loss)},
            "weight": int(trained.rows),
        }
    if name not in ("evaluate", "evaluate-pooled"):
        raise Unsupported(f'the Python client does not support the task "{name}"')
    score = evaluate(task) if evaluate else Score(0, 0, 0)
    if not isinstance(score, Score):
        raise CoveyError("The job has a built-in model, so `evaluate` must return a Score.")
    accuracy = float(score.accuracy)
    values = {"accuracy": accuracy, "squared": accuracy**2, "loss": finite(score.loss), "examples": int(score.rows)}
    if name == "evaluate-pooled" and score.logits is not None and score.labels is not None:
        classes = task.schema["classes"]
        if score.logits.shape[1] != len(classes):
            raise CoveyError(f"The logits have {score.logits.shape[1]} columns, for {len(classes)} classes.")
        values |= sum_rows(score.logits, score.labels, classes, task.job)
    return {"values": {**values, "scored": int(score.rows > 0)}, "weight": 1}


class BuiltInLearner:
    """Answers for a classifier that Covey knows, which the site trains with a loop of its own."""

    def __init__(
        self, data: Data, train: Callable[[Task], Trained], evaluate: Callable[[Task], Evaluated | Score] | None
    ) -> None:
        self.description = data.description
        self._train = train
        self._evaluate = evaluate

    def check(self, job: dict[str, Any]) -> None:
        if job["model"]["name"] == "external":
            raise Unsupported('the job has "model: external", so the site must give its `weights` in place of `data`')
        check_supported(job)

    def answer(
        self, name: str, request: dict[str, Any], round: int, job: dict[str, Any], schema: dict[str, Any]
    ) -> dict[str, Any]:
        return answer(name, Task(round, request["weights"], job, schema), self._train, self._evaluate)

    def restore(self, weights: Weights) -> Weights:
        return weights
