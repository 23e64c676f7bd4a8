"""How many neighbours, shares and survivors a secure sum needs. The site works these out for itself."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

MIN_SUMMANDS = 3
"""Of a sum of two, each could work out the other's part."""
MIN_HONEST_SUMMANDS = 2
"""Colluders can take their own parts out of a sum. What is left must not be one client's."""
_MAX_NEIGHBOURS = 254
"""Shares are points over a field of 256 elements."""
_MAX_FAILURE_PROBABILITY = 0.5e-6


class Parameters(NamedTuple):
    neighbours: int
    """How many others each client masks with."""
    threshold: int
    """How many Shamir shares open a secret. A client's neighbours hold one each, and so does the client."""
    survivors: int
    """The fewest clients over which a sum may be opened."""


def count_threats(cohort_size: int, options: Mapping[str, float]) -> tuple[int, int]:
    """The most dropouts, and the most colluders, that the job allows for in a cohort."""
    return (
        math.floor(options["dropout"] * cohort_size + 1e-9),
        math.floor(options["collusion"] * cohort_size + 1e-9),
    )


def _hypergeometric(population: int, marked: int, draws: int) -> list[float]:
    """The probability of each number of `marked` among `draws` taken from `population` without replacement."""
    ways = math.comb(population, draws)
    return [math.comb(marked, k) * math.comb(population - marked, draws - k) / ways for k in range(draws + 1)]


@cache
def _derive_parameters(cohort_size: int, dropouts: int, colluders: int) -> Parameters | None:
    survivors = max(MIN_SUMMANDS, cohort_size - dropouts, colluders + MIN_HONEST_SUMMANDS)
    for neighbours in range(2, min(cohort_size - 1, _MAX_NEIGHBOURS + 1), 2):
        # The ring falls apart only if half a neighbourhood in a row has dropped out or colludes.
        cut_probability = cohort_size * ((dropouts + colluders) / cohort_size) ** (neighbours // 2)
        if cut_probability >= _MAX_FAILURE_PROBABILITY:
            continue
        dropped = _hypergeometric(cohort_size - 1, dropouts, neighbours)
        colluding = _hypergeometric(cohort_size - 1, colluders, neighbours)
        threshold = max(
            t
            for t in range(neighbours + 1)
            if cohort_size * sum(dropped[neighbours - t + 1 :]) < _MAX_FAILURE_PROBABILITY
        )
        if threshold >= 2 and cut_probability + cohort_size * sum(colluding[threshold:]) < _MAX_FAILURE_PROBABILITY:
            return Parameters(neighbours, threshold, survivors)
    if not MIN_SUMMANDS <= cohort_size <= _MAX_NEIGHBOURS + 1:
        return None
    # Everyone is everyone's neighbour, so nothing is left to chance.
    return Parameters(cohort_size - 1, cohort_size - dropouts, survivors)


def choose_parameters(cohort_size: int, options: Mapping[str, float]) -> Parameters | None:
    """The fewest neighbours for which a sum fails with a probability below 1e-6, or None if no number will do.

    The bounds are those of Bell et al., "Secure Single-Server Aggregation with (Poly)Logarithmic Overhead", 2020.
    """
    return _derive_parameters(cohort_size, *count_threats(cohort_size, options))
