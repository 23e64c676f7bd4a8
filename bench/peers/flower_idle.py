"""Flower's side of idle.ts, the stand-in of the aggregation benchmark. No process of it loads PyTorch."""

from collections.abc import Callable

from work_folder import Arrays


def client(number: int) -> Callable[[Arrays, int], tuple[Arrays, int]]:
    def mark(weights: Arrays, _round: int) -> tuple[Arrays, int]:
        for values in weights.values():
            values[0] += number
        return weights, number

    return mark


def evaluator() -> Callable[[Arrays], dict[str, float]]:
    return lambda _weights: {}
