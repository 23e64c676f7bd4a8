"""The tasks of federated averaging, around the site's own functions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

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

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task:
    round: int
    weights: Weights
    """The global model, with PyTorch's tensor names and layouts."""
    job: dict[str, Any]
    """The job, with its defaults filled in. `job["train"]` is how the other sites train."""
    schema: dict[str, Any]
    """`classes` gives the label of each output. For a table, `scaled` gives the inputs."""


@dataclass(frozen=True)
class Trained:
    weights: Mapping[str, Any]
    """Arrays or tensors, such as a `state_dict()`."""
    rows: int
    loss: float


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
        values, indices = _to_array(logits).astype(np.float64), _to_array(labels)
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


def _to_array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def check_supported(job: dict[str, Any]) -> None:
    method, privacy, compression = job["method"]["name"], job["privacy"], job["compression"]["name"]
    data, described_tasks = job["data"], ("regression", "multilabel", "segmentation")
    needs = {
        f'the method "{method}" (it has {", ".join(METHOD_VERSIONS)})': method not in METHOD_VERSIONS,
        "exploration among clients": "explore" in job["method"],
        "secure aggregation": "secureAggregation" in privacy,
        "differential privacy": "dp" in privacy,
        f'"{compression}" compression': compression != "none",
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


def _weight_delta(before: Weights, after: Mapping[str, Any]) -> Weights:
    if mismatched := set(before) ^ set(after):
        names = ", ".join(sorted(mismatched))
        raise CoveyError(f"The trained weights and the job's model differ in these tensors: {names}.")
    delta = {}
    for name, old in before.items():
        new = _to_array(after[name])
        if new.shape != old.shape:
            raise CoveyError(f'"{name}" has the shape {new.shape}, and the job\'s model has {old.shape}.')
        delta[name] = np.asarray(new.astype(old.dtype) - old)
    return delta


def answer(
    name: str, task: Task, train: Callable[[Task], Trained], evaluate: Callable[[Task], Score] | None
) -> dict[str, Any]:
    """Runs a task and returns its reply. A loss that is not finite is sent as null, which the server refuses."""

    def finite(loss: float) -> float | None:
        return float(loss) if math.isfinite(loss) else None

    if name == "train":
        # Copied, because the site's function may train the arrays in place.
        before = {key: value.copy() for key, value in task.weights.items()}
        trained = train(task)
        return {
            "values": {"delta": _weight_delta(before, trained.weights), "loss": finite(trained.loss)},
            "weight": int(trained.rows),
        }
    if name not in ("evaluate", "evaluate-pooled"):
        raise Unsupported(f'the Python client does not support the task "{name}"')
    score = evaluate(task) if evaluate else Score(0, 0, 0)
    accuracy = float(score.accuracy)
    values = {"accuracy": accuracy, "squared": accuracy**2, "loss": finite(score.loss), "examples": int(score.rows)}
    if name == "evaluate-pooled" and score.logits is not None and score.labels is not None:
        classes = task.schema["classes"]
        if score.logits.shape[1] != len(classes):
            raise CoveyError(f"The logits have {score.logits.shape[1]} columns, for {len(classes)} classes.")
        values |= sum_rows(score.logits, score.labels, classes, task.job)
    return {"values": {**values, "scored": int(score.rows > 0)}, "weight": 1}
