import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import CoveyError


def _label_statistics(labels: Iterable[object]) -> dict[str, Any]:
    # Convert to plain values first, since str() of a tensor's element includes its type.
    plain = [label.item() if hasattr(label, "item") else label for label in labels]
    counts = Counter(str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in plain)
    return {"rows": len(plain), "labels": {"strings": len(plain), "values": sorted(counts.items())}}


def normalize_column_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split()).lower()


def scaled(schema: dict[str, Any], columns: Sequence[str], features: ArrayLike) -> np.ndarray:
    """A table of numbers as the run's model takes it: in the schema's order and scale, with NaN filled and flagged."""
    given = dict(zip(map(normalize_column_name, columns), np.asarray(features, dtype=np.float64).T, strict=True))
    inputs = []
    for column in schema["columns"]:
        if column["type"] != "number":
            raise CoveyError(f'The run takes "{column["name"]}" as {column["type"]}, and this handles numbers only.')
        name = normalize_column_name(column["name"])
        is_absent = column.get("optional") and name not in given
        values = np.full(len(np.asarray(features)), np.nan) if is_absent else given[name]
        limit = column.get("clip", np.inf)
        inputs.append(np.nan_to_num(np.clip((values - column["mean"]) / column["deviation"], -limit, limit)))
        if column["flagged"]:
            inputs.append(np.isnan(values))
    return np.stack(inputs, axis=1).astype(np.float32)


@dataclass(frozen=True)
class Data:
    """The summary of its data that a site sends to the server on joining."""

    description: dict[str, Any]

    @classmethod
    def images(cls, shape: Sequence[int], labels: Iterable[object]) -> "Data":
        """`shape` is one image's channels, height and width. There is a label for each image."""
        if len(shape) != 3:
            raise CoveyError(f"An image's shape is (channels, height, width), not {tuple(shape)}.")
        return cls({"kind": "image", "shape": [int(size) for size in shape], "statistics": _label_statistics(labels)})

    @classmethod
    def table(cls, columns: Sequence[str], features: ArrayLike, labels: Iterable[object]) -> "Data":
        """Of the features, only each column's mean and deviation are sent. NaN is a missing value."""
        values = np.asarray(features, dtype=np.float64)
        statistics = _label_statistics(labels)
        rows = statistics["rows"]
        if values.shape != (rows, len(columns)):
            raise CoveyError(
                f"The features have the shape {values.shape}, for {rows} labels and {len(columns)} columns."
            )
        if np.isinf(values).any():
            raise CoveyError("The features hold infinity.")
        present = [column[~np.isnan(column)] for column in values.T]
        column_statistics = [
            {"numbers": len(each), "mean": float(each.mean()), "deviation": float(each.std())} if len(each) else {}
            for each in present
        ]
        statistics["columns"] = column_statistics
        return cls({"kind": "table", "columns": list(columns), "statistics": statistics})
