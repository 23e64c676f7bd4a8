"""Compresses an update, with the error feedback of Stich et al., "Sparsified SGD with Memory", 2018."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

Tensors = dict[str, np.ndarray]

_BLOCK_SIZE = 1024
_VALUE_BITS = 6
_TOP_LEVEL = 31
_MAX_DYNAMIC_RANGE = 4096
"""Under top-k, the largest magnitude over the smallest that is sent."""


class _Packed(NamedTuple):
    words: np.ndarray
    scales: np.ndarray
    decoded: np.ndarray
    """The vector as the server will read it."""


def _to_float16(values: np.ndarray) -> np.ndarray:
    """The nearest float16. Ties round away from zero, as in the TypeScript client, where NumPy's go to even."""
    magnitudes = np.abs(values)
    normal = ((magnitudes.astype(np.float32).view(np.int32) + 0x1000) >> 13) - ((127 - 15) << 10)
    bits = np.where(magnitudes < 2.0**-14, np.floor(magnitudes * 2**24 + 0.5), normal).astype(np.uint16)
    return np.asarray(np.copysign(bits.view(np.float16), values.astype(np.float16)), "<f2")


def _pack_dense(vector: np.ndarray, name: str) -> _Packed:
    """Quantises every value, with a scale for each block so that one large value coarsens only its neighbours."""
    blocks = np.pad(vector, (0, -len(vector) % _BLOCK_SIZE)).reshape(-1, _BLOCK_SIZE)
    scales = np.abs(blocks).max(axis=1)
    value_scales = np.repeat(scales.astype(np.float64), _BLOCK_SIZE)[: len(vector)]
    fractions = vector / np.where(value_scales > 0, value_scales, 1)
    if name == "fp16":
        units = _to_float16(fractions)
        decoded = units * value_scales
    else:
        units = np.floor(127 * fractions + 0.5).astype(np.int8)
        decoded = units / 127 * value_scales
    return _Packed(np.frombuffer(units.tobytes() + bytes(-units.nbytes % 4), "<i4"), scales, decoded)


def _pack_bits(values: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Packs fields of up to 32 bits into words, lowest bit first."""
    offsets = np.cumsum(widths) - widths
    shifted = values.astype(np.uint64) << (offsets % 32).astype(np.uint64)
    word_count = math.ceil(widths.sum() / 32)
    # No two fields share a bit, so their sum is their union. A field may spill into the next word.
    words = np.bincount(offsets // 32, shifted.astype(np.uint32), word_count + 1)
    words += np.bincount(offsets // 32 + 1, (shifted >> np.uint64(32)).astype(np.uint32), word_count + 1)
    return words[:word_count].astype("<u4").view("<i4")


def _pack_top_k(vector: np.ndarray, fraction: float) -> _Packed:
    """Keeps the largest values. Each is its distance from the last (Elias gamma), its sign and one of 32 magnitudes."""
    decoded = np.zeros(len(vector))
    if not vector.any():
        return _Packed(np.zeros(0, "<i4"), np.zeros(2, np.float32), decoded)
    magnitudes = np.abs(vector)
    left_out = len(vector) - math.ceil(fraction * len(vector))
    top = np.partition(magnitudes, left_out)[left_out:]
    largest = float(top.max())
    smallest = float(max(top.min(), np.float32(largest / _MAX_DYNAMIC_RANGE), np.finfo(np.float32).smallest_subnormal))
    is_kept = magnitudes > smallest
    # Of the values that tie for the smallest kept magnitude, only the first so many fit.
    is_kept[np.flatnonzero(magnitudes == smallest)[: np.count_nonzero(top == smallest)]] = True
    indices = np.flatnonzero(is_kept)

    kept = vector[indices].astype(np.float64)
    levels_per_log = _TOP_LEVEL / math.log(largest / smallest) if largest > smallest else 0
    levels = np.floor(np.log(np.abs(kept) / smallest) * levels_per_log + 0.5).astype(np.int64)
    decoded[indices] = np.copysign(smallest, kept) * (largest / smallest) ** (levels / _TOP_LEVEL)

    gaps = np.diff(indices, prepend=-1)
    gap_widths = np.frexp(gaps)[1].astype(np.int64) - 1
    values = np.stack([1 << gap_widths, gaps - (1 << gap_widths), 2 * levels + (kept < 0)], axis=1)
    widths = np.stack([gap_widths + 1, gap_widths, np.full(len(gaps), _VALUE_BITS)], axis=1)
    return _Packed(_pack_bits(values.ravel(), widths.ravel()), np.array([smallest, largest], np.float32), decoded)


def compress(
    update: Tensors, trainable: Collection[str], options: Mapping[str, Any], residuals: Tensors
) -> tuple[dict[str, Any], Tensors]:
    """The update as it travels, and the residuals: what that leaves out, which is added to the next update.

    Only trainable tensors are compressed. Error feedback would harm statistics and counters.
    """
    corrected = {
        name: np.asarray(values + residuals[name]) if name in residuals else values
        for name, values in update.items()
        if name in trainable and values.dtype == np.float32
    }
    vector = np.concatenate([np.zeros(0, np.float32), *map(np.ravel, corrected.values())])
    packed = (
        _pack_top_k(vector, options["share"]) if options["name"] == "top-k" else _pack_dense(vector, options["name"])
    )
    errors = np.split(vector - packed.decoded.astype(np.float32), np.cumsum([each.size for each in corrected.values()]))
    compressed = {
        "absent": [],
        "exact": {name: values for name, values in update.items() if name not in corrected},
        "packed": {"words": packed.words, "scales": packed.scales},
    }
    return compressed, {name: errors[i].reshape(values.shape) for i, (name, values) in enumerate(corrected.items())}
