"""Flower's side of idle.ts, the stand-in of the aggregation benchmark. No process of it loads PyTorch."""

from collections.abc import Callable

from errand import Arrays


def client(number: int) -> Callable[[Arrays, int], tuple[Arrays, int]]:
    return lambda weights, _round: ({**weights, "mark": weights["mark"] + number}, number)


def judge() -> Callable[[Arrays], dict[str, float]]:
    return lambda _weights: {}
