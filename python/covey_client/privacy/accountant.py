"""Works out a job's noise and epsilon at the site, which takes neither on the server's word."""

import bisect
import math
from collections.abc import Mapping
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from ..errors import CoveyError
from .loss_distribution import NO_LOSS, Adjacency, LossDistribution, compose, discretize_gaussian_loss, find_epsilon

_TAIL_FRACTION = 1e-20
"""The fraction of delta that each cut of a tail may take."""
_ERROR_FRACTION = 1e-4
"""The fraction of delta that is set aside for the errors of quadrature and rounding."""
_MIN_DELTA = 1e-250
"""Below this, probabilities underflow, and only the Rényi bound is used."""
_COUNT_BITS = 9
"""Counts of sampled rounds are rounded up to this many significant bits, so that epsilon grows steadily with them."""
_MIN_NOISE = 0.01
_MAX_NOISE = 1e6
_ORDERS = np.arange(2, 257)


@lru_cache(256)
def _compose_doublings(q: float, noise: float, adjacency: Adjacency, tail: float, doublings: int) -> LossDistribution:
    """The loss of 2^`doublings` rounds."""
    if doublings == 0:
        # Composing with nothing moves the loss to a shorter grid.
        return compose(NO_LOSS, discretize_gaussian_loss(q, noise, adjacency, tail), tail)
    half = _compose_doublings(q, noise, adjacency, tail, doublings - 1)
    return compose(half, half, tail)


def _compute_loss_epsilon(q: float, noise: float, rounds: int, delta: float) -> float:
    if delta < _MIN_DELTA:
        return math.inf
    tail = delta * _TAIL_FRACTION
    target = delta * (1 - _ERROR_FRACTION)
    if q == 1:
        # Rounds with no sampling add up to exactly one Gaussian mechanism, whose loss is the same in both directions.
        return find_epsilon(discretize_gaussian_loss(1, noise / math.sqrt(rounds), "remove", tail), target)
    unit = 1 << max(0, rounds.bit_length() - _COUNT_BITS)
    count = math.ceil(rounds / unit) * unit

    def solve(adjacency: Adjacency) -> float:
        bits = [bit for bit in range(count.bit_length()) if count >> bit & 1]
        parts = [_compose_doublings(q, noise, adjacency, tail, bit) for bit in bits]
        return find_epsilon(reduce(lambda total, part: compose(total, part, tail), parts), target)

    return max(solve("remove"), solve("add"))


def _compute_renyi_divergences(q: float, noise: float) -> np.ndarray:
    """Of one round, at each order: Mironov et al., "Rényi Differential Privacy of the Sampled Gaussian Mechanism"."""
    variance = 2 * noise**2
    if q == 1:
        return _ORDERS / variance
    exponents = (_ORDERS**2 - _ORDERS) / variance
    log_factors = _ORDERS * (math.log(q) - math.log1p(-q)) + exponents + np.log(-np.expm1(-exponents))
    divergences = []
    for order in _ORDERS:
        terms = _ORDERS[: order - 1]
        log_binomials = math.log(order) + np.cumsum(np.log((order - terms + 1) / terms))
        # Their sum is taken less one, which keeps the digits of a divergence near zero.
        log_excess = order * math.log1p(-q) + np.logaddexp.reduce(log_binomials + log_factors[: order - 1])
        divergences.append(np.logaddexp(0, log_excess) / (order - 1))
    return np.array(divergences)


def compute_epsilon(q: float, noise: float, rounds: int, delta: float) -> float:
    """The epsilon of so many noised sums, each of which has the site with probability `q`."""
    if rounds == 0:
        return 0
    conversion = np.log1p(-1 / _ORDERS) - (math.log(delta) + np.log(_ORDERS)) / (_ORDERS - 1)
    renyi_epsilon = max(0, float((rounds * _compute_renyi_divergences(q, noise) + conversion).min()))
    # Each is an upper bound, so the lesser is one too.
    return min(_compute_loss_epsilon(q, noise, rounds, delta), renyi_epsilon)


class Accountant:
    """The account of a job that releases one noised sum in each round. `options` are its `privacy.dp`."""

    def __init__(self, options: Mapping[str, Any], rounds: int, q: float) -> None:
        self.q = q
        self.delta: float = options["delta"]
        self._budget: float = options.get("epsilon", math.inf)
        self._rounds = rounds
        self.noise: float = options.get("noiseMultiplier") or self._calibrate_noise()

    def _calibrate_noise(self) -> float:
        """The least noise, to a part in a million, at which the whole job is within its epsilon."""

        def fits(noise: float) -> bool:
            return compute_epsilon(self.q, noise, self._rounds, self.delta) <= self._budget

        low = _MIN_NOISE
        high = _MAX_NOISE
        if not fits(high):
            raise CoveyError(f"No noise reaches the job's privacy.dp.epsilon at a delta of {self.delta}.")
        while high / low > 1 + 1e-6:
            middle = math.sqrt(low * high)
            if fits(middle):
                high = middle
            else:
                low = middle
        return high

    def epsilon_after(self, rounds: int) -> float:
        return compute_epsilon(self.q, self.noise, rounds, self.delta)

    @cached_property
    def planned_epsilon(self) -> float:
        """The most that the job can spend."""
        return min(self._budget, self.epsilon_after(self._rounds))

    @cached_property
    def planned_rounds(self) -> int:
        """The job's last round, or the last that its epsilon allows."""
        return bisect.bisect_right(range(1, self._rounds + 1), self._budget, key=self.epsilon_after)
