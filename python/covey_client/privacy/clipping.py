"""Bounds how far one site can move a sum, which is what the server's noise is scaled to."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def clip_update(
    update: Mapping[str, np.ndarray], options: Mapping[str, Any], server_clip_norm: float, resolution: float
) -> dict[str, Any]:
    """All the fields of a private reply. `resolution` is what the sum rounds each value to.

    The site takes the server's word for the norm only under adaptive clipping (Andrew et al., 2021).
    """
    clip_norm = server_clip_norm if "adaptive" in options else options["clipNorm"]
    # Room is left for rounding to float32, and then in the sum.
    rounding_slack = resolution * math.sqrt(sum(values.size for values in update.values())) / 2
    max_norm = max(0, clip_norm * (1 - 2**-22) - rounding_slack)
    norm = math.sqrt(sum(np.square(values, dtype=np.float64).sum() for values in update.values()))
    is_within = norm <= max_norm
    factor = 1 if is_within else max_norm / norm
    clipped = {name: np.asarray(values.astype(np.float64) * factor, np.float32) for name, values in update.items()}
    if "adaptive" not in options:
        return {"delta": clipped}
    return {"delta": clipped, "$within": 0.5 if is_within else -0.5}
