"""Converts between a framework's tensors and the float32 and int32 arrays that travel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import CoveyError

Weights = dict[str, np.ndarray]

_INT32 = np.iinfo(np.int32)


def to_array(values: Any) -> np.ndarray:
    """A tensor of any framework in NumPy. Types that NumPy lacks, such as bfloat16, become float32."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and not str(values.dtype).endswith((".float16", ".float32", ".float64")):
            values = values.float()
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8")) else array


def to_wire(name: str, values: Any) -> np.ndarray:
    """A copy in float32, or in int32 if the tensor holds integers or booleans."""
    try:
        array = to_array(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise CoveyError(f'"{name}" is not a dense array ({error}). Leave it out of the weights.') from error
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    if array.dtype.kind not in "iub":
        raise CoveyError(f'"{name}" has the type {array.dtype}, which cannot be averaged. Leave it out of the weights.')
    if array.size and (int(array.min()) < _INT32.min or int(array.max()) > _INT32.max):
        raise CoveyError(f'"{name}" holds an integer of over 32 bits. Leave it out of the weights.')
    return array.astype(np.int32)


def from_wire(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy in the site's own type. A server's step can take an integer past its type's range, so it is clamped."""
    if dtype.kind == "b":
        return np.asarray(array > 0)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        array = np.clip(array, max(limits.min, _INT32.min), min(limits.max, _INT32.max))
    return np.array(array, dtype=dtype)


def subtract(after: Mapping[str, Any], before: Weights) -> Weights:
    """The change that training made, in the order and the types of `before`."""
    if mismatched := set(before) ^ set(after):
        names = ", ".join(sorted(mismatched))
        raise CoveyError(f"The trained weights and the job's model differ in these tensors: {names}.")
    delta = {}
    for name, old in before.items():
        new = to_wire(name, after[name])
        if new.shape != old.shape:
            raise CoveyError(f'"{name}" has the shape {new.shape}, and the job\'s model has {old.shape}.')
        if old.dtype.kind == "f":
            delta[name] = np.asarray(new.astype(np.float32) - old)
        elif np.array_equal(new, np.round(new)):
            delta[name] = to_wire(name, new.astype(np.int64) - old)
        else:
            raise CoveyError(f'"{name}" holds fractions, and the job\'s model has integers there.')
    return delta
