"""Flower's side of aggregation-only-method.ts. None of its processes loads PyTorch."""

from collections.abc import Callable

from work_folder import Arrays


def client(number: int) -> Callable[[Arrays, int], tuple[Arrays, int]]:
    def offset_first_values(weights: Arrays, _round: int) -> tuple[Arrays, int]:
        for values in weights.values():
            values[0] += number
        return weights, number

    return offset_first_values


def evaluator() -> Callable[[Arrays], dict[str, float]]:
    return lambda _weights: {}
