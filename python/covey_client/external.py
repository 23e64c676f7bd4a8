"""The tasks of `model: external`, where only the sites have the model and the server averages its tensors."""

import math
import numbers
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .arrays import Weights, from_wire, subtract, to_array, to_wire
from .errors import CoveyError, Unsupported
from .tasks import Evaluated, Score, Task, Trained, check_supported

METRIC_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_./@ -]{0,63}")
MAX_METRICS = 64
SERVER_METRICS = ("examples", "epsilon", "noiseMultiplier", "clipNorm", "clippedValues", "staleness", "bytesUp")
"""The server reports these itself."""

_LOSSES = ("loss", "trainLoss")
_DEFAULT_SECURE_METRICS = ("accuracy",)

Means = dict[str, dict[str, float]]
"""By metric, its `mean` over so many `rows`."""


def _name_training_metric(name: str) -> str:
    """`loss` becomes `trainLoss`, so that it stays apart from the evaluation's."""
    return name if name.lower().startswith("train") else f"train{name[:1].upper()}{name[1:]}"


def _to_number(value: Any) -> Any:
    """The number in a tensor of no dimensions. Anything else stays as it is."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value


def _warn_of_unsent(name: str, reason: str) -> None:
    warnings.warn(f'The metric "{name}" is not sent: {reason}.', stacklevel=2)


def _check_result(result: Trained | Evaluated) -> None:
    """Flower's order is the loss and then the rows, so the two are easily swapped."""
    kind = type(result).__name__
    rows = _to_number(result.rows)
    if not (isinstance(rows, numbers.Real) and float(rows) >= 0 and float(rows).is_integer()):
        raise CoveyError(f"{kind}.rows must be a whole number of examples, and it is {result.rows!r}.")
    if not isinstance(result.metrics, Mapping):
        raise CoveyError(f"{kind}.metrics must be a dict of numbers, and it is {result.metrics!r}.")


def _collect_means(result: Trained | Evaluated, rename: Callable[[str], str] = str) -> Means:
    """The loss and the metrics that can be averaged. Each of the others gets a warning."""
    _check_result(result)
    values = dict(result.metrics)
    if result.loss is not None:
        if "loss" in values and values["loss"] != result.loss:
            _warn_of_unsent("loss", "the loss itself has that name")
        values["loss"] = result.loss
    means = {}
    for key, value in values.items():
        name = rename(str(key))
        number = _to_number(value)
        if not isinstance(number, numbers.Real) or not math.isfinite(number):
            _warn_of_unsent(name, "it is not a finite number")
        elif not METRIC_NAME.fullmatch(name):
            _warn_of_unsent(name, "a name has up to 64 letters, digits, spaces or _./@-, and starts with a letter")
        elif name in SERVER_METRICS:
            _warn_of_unsent(name, "the server has a metric of that name")
        elif name in means:
            _warn_of_unsent(str(key), f'another metric is sent as "{name}"')
        elif result.rows > 0:
            means[name] = {"mean": float(number), "rows": int(result.rows)}
    return means


def _encode_means(means: Means, job: dict[str, Any]) -> dict[str, Any]:
    """The reply to `evaluate`. Every reply to a secure sum has the same numbers, so there the job fixes the names."""
    is_secure = "secureAggregation" in job["privacy"]
    declared = job["model"].get("metrics", _DEFAULT_SECURE_METRICS if is_secure else None)
    names = list(means)[:MAX_METRICS] if declared is None else list(dict.fromkeys([*_LOSSES, *declared]))
    for name in means:
        if name not in names:
            too_many = f"a site can send {MAX_METRICS} metrics"
            _warn_of_unsent(name, too_many if declared is None else "the job does not list it in model.metrics")
    if not is_secure:
        return {"metrics": {name: means[name] for name in names if name in means}}
    sums = {}
    for name in names:
        entry = means.get(name, {"mean": 0, "rows": 0})
        sums[f"sum:{name}"] = entry["mean"] * entry["rows"]
        sums[f"rows:{name}"] = entry["rows"]
    return sums


def _build_config(job: dict[str, Any]) -> dict[str, Any]:
    method = job["method"]
    proximal_term = {"proximal_mu": method["mu"]} if method["name"] == "fedprox" else {}
    return {**job["model"].get("config", {}), **proximal_term}


class ExternalLearner:
    """Answers for a model that is given as its tensors."""

    def __init__(
        self,
        weights: Mapping[str, Any],
        train: Callable[[Task], Trained],
        evaluate: Callable[[Task], Evaluated | Score] | None,
    ) -> None:
        if not isinstance(weights, Mapping) or not weights or not all(isinstance(name, str) for name in weights):
            raise CoveyError("`weights` must map the name of each tensor to its values, as a state_dict() does.")
        # A copy, since a state_dict() changes as its model trains, and trained weights must never leave unprotected.
        self._starting_weights = {name: to_wire(name, values) for name, values in weights.items()}
        self._dtypes = {name: to_array(values).dtype for name, values in weights.items()}
        for name, values in self._starting_weights.items():
            if not np.isfinite(values).all():
                raise CoveyError(
                    f'"{name}" holds NaN or infinity, so it cannot be averaged. Leave it out of the weights.'
                )
        tensors = {
            name: {"dtype": each.dtype.name, "shape": each.shape} for name, each in self._starting_weights.items()
        }
        self.description: dict[str, Any] = {"kind": "external", "tensors": tensors}
        self._train = train
        self._evaluate = evaluate
        self._training_means: Means = {}

    def check(self, job: dict[str, Any]) -> None:
        if (name := job["model"]["name"]) != "external":
            raise Unsupported(
                f'this site has a model of its own, which needs "model: external", and the job has "{name}"'
            )
        check_supported(job)

    def answer(
        self, name: str, request: dict[str, Any], round: int, job: dict[str, Any], schema: dict[str, Any]
    ) -> dict[str, Any]:
        if name == "starting-weights":
            if "dp" in job["privacy"]:
                raise CoveyError("The server asked for starting weights, which differential privacy does not cover.")
            return {"values": {"weights": self._starting_weights}, "weight": 1}
        if name not in ("train", "evaluate"):
            raise Unsupported(f'the Python client does not support the task "{name}"')
        task = Task(round, self.restore(request["weights"]), job, schema, _build_config(job))
        if name == "evaluate":
            return {"values": _encode_means(self._gather_means(task), job), "weight": 1}
        trained = self._train(task)
        if not isinstance(trained, Trained):
            raise CoveyError(f"`train` must return a Trained, not {type(trained).__name__}.")
        self._training_means = _collect_means(trained, _name_training_metric)
        return {"values": {"delta": subtract(trained.weights, request["weights"])}, "weight": int(trained.rows)}

    def restore(self, weights: Weights) -> Weights:
        return {name: from_wire(weights[name], dtype) for name, dtype in self._dtypes.items()}

    def _gather_means(self, task: Task) -> Means:
        """The metrics of training travel with the evaluation's, so that a reply to `train` is nothing but tensors."""
        result = self._evaluate(task) if self._evaluate else Evaluated(rows=0)
        if isinstance(result, Score):
            result = Evaluated(result.rows, result.loss, {"accuracy": result.accuracy})
        if not isinstance(result, Evaluated):
            raise CoveyError(f"`evaluate` must return an Evaluated or a Score, not {type(result).__name__}.")
        means = _collect_means(result)
        for name in means.keys() & self._training_means.keys():
            _warn_of_unsent(name, "the evaluation has one of that name, which is sent in its place")
        return {**self._training_means, **means}
