from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import CoveyError


def _classes(labels: Iterable[object]) -> tuple[list[str], int]:
    # A tensor's or an array's elements print with their type.
    names = [str(label.item() if hasattr(label, "item") else label) for label in labels]
    return sorted(set(names)), len(names)


@dataclass(frozen=True)
class Data:
    """All that a site tells the server about its data, on joining."""

    description: dict[str, Any]

    @classmethod
    def images(cls, shape: Sequence[int], labels: Iterable[object]) -> "Data":
        """`shape` is one image's channels, height and width. There is a label for each image."""
        if len(shape) != 3:
            raise CoveyError(f"An image's shape is (channels, height, width), not {tuple(shape)}.")
        classes, rows = _classes(labels)
        return cls({"kind": "image", "shape": [int(size) for size in shape], "classes": classes, "rows": rows})

    @classmethod
    def table(cls, columns: Sequence[str], features: ArrayLike, labels: Iterable[object]) -> "Data":
        """Of the features, only each column's mean and deviation are sent."""
        values = np.asarray(features, dtype=np.float64)
        classes, rows = _classes(labels)
        if values.shape != (rows, len(columns)):
            raise CoveyError(
                f"The features have the shape {values.shape}, for {rows} labels and {len(columns)} columns."
            )
        if not np.isfinite(values).all():
            raise CoveyError("The features hold NaN or infinity.")
        described = [
            {"name": name, "mean": float(column.mean()), "deviation": float(column.std())}
            for name, column in zip(columns, values.T, strict=True)
        ]
        return cls({"kind": "table", "shape": [len(columns)], "classes": classes, "rows": rows, "columns": described})
