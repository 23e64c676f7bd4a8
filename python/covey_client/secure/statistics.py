"""A site's statistics as integers that can be summed. federation/statistics/ has the decoder and the reasons."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ..data import normalize_column_name
from ..errors import Refused
from .fixed_point import FixedPointCodec

TASK_NAME = re.compile(r"statistics(?:-([0-9]+)-[0-9]+)?")
"""If the sites' columns differ, the name has the number of those to sum, and the request lists them."""
ROUND_AND_TURN = (1, 2**32 - 1)
CODEC = FixedPointCodec(range=2**16, max_weight=1, resolution=1, cohort_size=2**15 - 1)

_MAX_CLASSES = 1000
_MAX_CATEGORIES = 256
_MAX_DISTINCT_VALUES = 5000
_MAX_LABEL_BYTES = 64
_FRACTION_BITS = 192
_HASH_COUNT = 4
_CELLS_PER_KEY = 1.6
_MOMENT_WORDS = (4, 4, 4, 4, 24, 44)
"""The 16-bit words of a column's rows, numbers, strings, words, sum and sum of squares."""
_CELL_WORDS = (3, 4, 42)
"""Those of a cell's entries, counts and keys."""
_UINT32 = 0xFFFFFFFF


def _mix(value: int) -> int:
    """Murmur3's finaliser."""
    value = (value ^ value >> 16) * 0x85EBCA6B & _UINT32
    value = (value ^ value >> 13) * 0xC2B2AE35 & _UINT32
    return value ^ value >> 16


def _hash_text(text: str, salt: int) -> int:
    """FNV-1a over UTF-16 code units, then mixed. It only spreads keys over cells, and hides nothing."""
    value = 0x811C9DC5 ^ _mix(salt)
    for unit in np.frombuffer(text.encode("utf-16-le"), "<u2").tolist():
        value = (value ^ unit) * 0x01000193 & _UINT32
    return _mix(value)


def _build_lookup_table(counts: dict[str, int], column_count: int) -> list[list[int]]:
    """An invertible Bloom lookup table. The sum of such tables gives back every key with its total count."""
    capacity = min(_MAX_DISTINCT_VALUES, _MAX_CLASSES + _MAX_CATEGORIES * column_count)
    cells_per_hash = math.ceil(capacity * _CELLS_PER_KEY / _HASH_COUNT)
    table = [[0, 0, 0] for _ in range(_HASH_COUNT * cells_per_hash)]
    for key, count in counts.items():
        encoded = int.from_bytes(b"\x01" + key.encode(), "big") << 32 | _hash_text(key, _HASH_COUNT)
        for part in range(_HASH_COUNT):
            cell = table[part * cells_per_hash + _hash_text(key, part) % cells_per_hash]
            cell[0] += 1
            cell[1] += count
            cell[2] += encoded
    return table


def _to_moments(column: dict[str, Any], rows: int) -> list[int]:
    numbers, strings, words = (column.get(name, 0) for name in ("numbers", "strings", "words"))
    mean, deviation = (
        math.floor(Fraction(column.get(name, 0)) * 2**_FRACTION_BITS + Fraction(1, 2)) for name in ("mean", "deviation")
    )
    return [rows, numbers, strings, words, numbers * mean, numbers * (mean**2 + deviation**2)]


def _to_words(records: Iterable[Sequence[int]], widths: Sequence[int]) -> np.ndarray:
    try:
        packed = b"".join(
            value.to_bytes(2 * width, "little", signed=True)
            for record in records
            for value, width in zip(record, widths, strict=True)
        )
    except OverflowError:
        raise Refused("under secure aggregation a table's numbers must fit float32") from None
    return np.frombuffer(packed, "<u2")


def encode_statistics(description: dict[str, Any], task: str, request: dict[str, Any]) -> np.ndarray:
    """The vector that the site keeps back for the sum of statistics."""
    statistics = description["statistics"]
    own = dict(
        zip(map(normalize_column_name, description.get("columns", [])), statistics.get("columns", []), strict=True)
    )
    names = list(own)
    if (match := TASK_NAME.fullmatch(task)) and match[1]:
        names = [normalize_column_name(name) for name in request["columns"]]
        if not len(names) == int(match[1]) <= len(own):
            raise Refused(f'"{task}" does not name columns that this site has')
    if any(len(label.encode()) > _MAX_LABEL_BYTES for label, _ in statistics["labels"]["values"]):
        raise Refused(f"under secure aggregation a label may have {_MAX_LABEL_BYTES} bytes at most")

    # Every site must arrive at the same order, which is JavaScript's.
    names.sort(key=lambda name: name.encode("utf-16-be"))
    columns = [statistics["labels"], *(own.get(name, {}) for name in names)]
    counts = {f"{i}:{value}": count for i, column in enumerate(columns) for value, count in column.get("values", [])}
    sums = {
        "moments": _to_words((_to_moments(column, statistics["rows"]) for column in columns), _MOMENT_WORDS),
        "values": _to_words(_build_lookup_table(counts, len(names)), _CELL_WORDS),
    }
    return CODEC.encode({"sums": sums}, weight=1)
