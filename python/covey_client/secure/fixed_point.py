"""A reply as a vector of whole numbers, wide enough that a cohort's sum cannot wrap."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Refused


@dataclass(frozen=True)
class FixedPointCodec:
    range: float
    max_weight: float
    resolution: float
    cohort_size: int
    """The most clients that one sum can have."""

    @property
    def _max_steps(self) -> int:
        return math.floor(self.range * self.max_weight / self.resolution + 0.5)

    def max_cohort_size(self, bits: int = 64) -> int:
        """The most terms that a signed integer of so many bits can add up."""
        return ((1 << (bits - 1)) - 1) // self._max_steps if self._max_steps < 2**53 else 0

    @property
    def dtype(self) -> str:
        """Sums wrap around in this type, and so do masks."""
        return "<u4" if self.cohort_size <= self.max_cohort_size(32) else "<u8"

    def encode(self, values: Mapping[str, Any], weight: float) -> np.ndarray:
        """The number of values that were clipped, and then for each number or tensor its weight and weighted values."""
        if not self.resolution <= weight <= self.max_weight:
            raise Refused("its weight is outside what privacy.secureAggregation allows: see maxWeight and resolution")
        scale = weight / self.resolution
        clipped = 0
        pieces = []
        for field in values.values():
            for part in field.values() if isinstance(field, dict) else [field]:
                steps = np.floor(np.concatenate([[1.0], np.ravel(part)], dtype=np.float64) * scale + 0.5)
                clipped += int(np.count_nonzero(np.abs(steps) > self._max_steps))
                pieces.append(np.clip(steps, -self._max_steps, self._max_steps).astype(np.int64).astype(self.dtype))
        return np.concatenate([np.array([min(clipped, self._max_steps)], self.dtype), *pieces])
