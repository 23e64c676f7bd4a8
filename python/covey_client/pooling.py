"""Sums over a site's test rows, from which the server scores the rows of all sites together."""

from typing import Any

import numpy as np

from .errors import Refused

_SCORE_BINS = 4096
_LOG_ODDS_SCALE = 0.5
_MAX_LOG_ODDS = 64
_MAX_CONFUSION_CLASSES = 64
_CALIBRATION_BINS = 10
_DEFAULT_THRESHOLD = 0.5

_SCORE_FIELDS = "accuracy squared loss examples scored macroF1 auc rmse withMacroF1 withAuc withRmse".split()
_TOTAL_FIELDS = ["summed", "correctRows", "lossSum"]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _to_sparse(values: np.ndarray) -> dict[str, np.ndarray] | None:
    indices = np.flatnonzero(values)
    return {"indices": indices, "values": values[indices]} if len(indices) else None


def _find_score_bins(log_odds: np.ndarray) -> np.ndarray:
    position = np.arcsinh(log_odds / _LOG_ODDS_SCALE) / np.arcsinh(_MAX_LOG_ODDS / _LOG_ODDS_SCALE)
    return np.asarray(np.clip(np.floor((position + 1) * _SCORE_BINS / 2), 0, _SCORE_BINS - 1), dtype=np.int64)


def _find_positive(classes: list[str], label: str | None) -> int:
    """The server has checked that the label is a class, perhaps as another spelling of its number."""
    if label is None:
        return 1
    return classes.index(label) if label in classes else [float(each) for each in classes].index(float(label))


def sum_rows(logits: np.ndarray, labels: np.ndarray, classes: list[str], job: dict[str, Any]) -> dict[str, Any]:
    """The fields that the task `evaluate-pooled` has beyond those of `evaluate`."""
    rows, class_count = logits.shape
    predicted = logits.argmax(axis=1)
    log_probabilities = log_softmax(logits)
    probabilities = np.exp(log_probabilities)
    counts = {
        "labelCounts": np.bincount(labels),
        "predictionCounts": np.bincount(predicted),
        "correctCounts": np.bincount(labels[predicted == labels]),
    }
    if class_count <= _MAX_CONFUSION_CLASSES:
        counts["confusion"] = np.bincount(labels * class_count + predicted)

    sensitive = {}
    if class_count == 2:
        positive = _find_positive(classes, job["evaluate"].get("positive"))
        probability = probabilities[:, positive]
        hits = labels == positive
        threshold = job["evaluate"].get("threshold", _DEFAULT_THRESHOLD)
        counts["thresholdCounts"] = np.bincount(2 * hits + (probability >= threshold))
        score_bins = _find_score_bins(logits[:, positive] - logits[:, 1 - positive])
        sensitive["negativeScores"] = np.bincount(score_bins[~hits])
        sensitive["positiveScores"] = np.bincount(score_bins[hits])
        brier_sum = ((probability - hits) ** 2).sum()
    else:
        probability = probabilities.max(axis=1)
        hits = labels == predicted
        brier_sum = ((probabilities - (labels[:, None] == np.arange(class_count))) ** 2).sum()
    bins = np.maximum(0, np.ceil(probability * _CALIBRATION_BINS).astype(np.int64) - 1)
    sensitive["calibrationRows"] = np.bincount(bins)
    sensitive["calibrationHits"] = np.bincount(bins[hits])
    sensitive["calibrationProbabilities"] = np.bincount(bins, weights=probability)

    fields: dict[str, Any] = {
        "summed": 1,
        "correctRows": int((predicted == labels).sum()),
        "lossSum": float(-log_probabilities[np.arange(rows), labels].sum()),
        **{name: _to_sparse(values) for name, values in counts.items()},
    }
    # Over so few rows, these sums would give away each row's score, unless a secure sum hides them.
    if rows < job["data"]["minCount"] and "secureAggregation" not in job["privacy"]:
        return fields
    return {**fields, "brierSum": float(brier_sum), **{name: _to_sparse(values) for name, values in sensitive.items()}}


def _list_sum_lengths(class_count: int) -> dict[str, int]:
    lengths = dict.fromkeys(("labelCounts", "predictionCounts", "correctCounts"), class_count)
    if class_count <= _MAX_CONFUSION_CLASSES:
        lengths["confusion"] = class_count**2
    if class_count == 2:
        lengths |= {"thresholdCounts": 4, "negativeScores": _SCORE_BINS, "positiveScores": _SCORE_BINS}
    return lengths | dict.fromkeys(
        ("calibrationRows", "calibrationHits", "calibrationProbabilities"), _CALIBRATION_BINS
    )


def to_dense_scores(task: str, values: dict[str, Any], class_count: int) -> dict[str, Any]:
    """A classifier's scores as a secure sum needs them: with every field and every entry, in the server's order."""
    # The server cannot check a masked value.
    if not 0 <= values["accuracy"] <= 1:
        raise Refused('"accuracy" is outside 0..1')
    if values["examples"] < 0:
        raise Refused('"examples" is below 0')
    dense = {name: values.get(name, 0) for name in _SCORE_FIELDS}
    if task == "evaluate":
        return dense
    dense |= {name: values.get(name, 0) for name in _TOTAL_FIELDS}
    for name, length in _list_sum_lengths(class_count).items():
        entries = np.zeros(length)
        if sparse := values.get(name):
            entries[sparse["indices"]] = sparse["values"]
        dense[name] = {"values": entries}
    return dense | {"brierSum": values.get("brierSum", 0)}
