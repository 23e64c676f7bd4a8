"""Privacy loss distributions of the sampled Gaussian mechanism. Every approximation errs towards a larger epsilon.

These are the grids of federation/privacy/loss-distribution.ts and gaussian-loss.ts, which give the reasons. With any
other accountant, a job that the server has fitted to a budget could pass that budget here in its last round.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

Adjacency = Literal["add", "remove"]
"""`remove` compares the output with a client against that without it, and `add` the reverse."""

_GRID_POINTS = 320
_INTERVAL_WIDTH = 1 / 32
"""In standard deviations of the noise."""
_QUADRATURE_NODES = 0.5 + math.sqrt(0.15) * np.array([-1, 0, 1])
_QUADRATURE_WEIGHTS = np.array([5, 8, 5]) / 18


class LossDistribution(NamedTuple):
    losses: np.ndarray
    """In ascending order."""
    probabilities: np.ndarray
    infinite: float
    """The probability of an infinite loss, which stands for the upper tail that was cut off."""


NO_LOSS = LossDistribution(np.zeros(1), np.ones(1), 0)


def _connect_dots(grid: np.ndarray, masses: np.ndarray, moments: np.ndarray, infinite: float) -> LossDistribution:
    """Splits each interval's probability between its two ends, as in Doroshenko et al., "Connect the Dots", 2022."""
    widths = np.diff(grid)
    with np.errstate(divide="ignore", invalid="ignore"):
        offsets = np.maximum(0, moments / masses)
        upper_fractions = np.where(offsets < widths, np.expm1(-offsets) / np.expm1(-widths), 1)
    scaled = masses * (1 - infinite) / masses.sum()
    probabilities = np.append(scaled * (1 - upper_fractions), 0) + np.append(0, scaled * upper_fractions)
    return LossDistribution(grid, probabilities, infinite)


def _normal_density(z: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-z * z / 2) / math.sqrt(2 * math.pi))


def discretize_gaussian_loss(q: float, noise: float, adjacency: Adjacency, tail_mass: float) -> LossDistribution:
    """The loss of one sum that has a client with probability `q`, under the noise multiplier `noise`."""
    shift = 1 / noise
    is_mixture = q < 1 and adjacency == "remove"

    def log_ratio(z: np.ndarray) -> np.ndarray:
        exponent = shift * (z - shift / 2)
        # The first form overflows for large exponents, and the second loses the digits of small losses.
        small = np.log1p(q * np.expm1(np.minimum(exponent, 700)))
        return np.asarray(np.where(exponent < 700, small, exponent + math.log(q)))

    def loss(z: np.ndarray) -> np.ndarray:
        if q == 1:
            return np.asarray(shift * (z + shift / 2))
        return log_ratio(z) if is_mixture else -log_ratio(-z)

    reach = math.sqrt(-2 * math.log(tail_mass))
    intervals = math.ceil(((shift if is_mixture else 0) + 2 * reach) / _INTERVAL_WIDTH)
    grid = loss(np.arange(intervals + 1) * _INTERVAL_WIDTH - reach)
    z = (np.arange(intervals)[:, None] + _QUADRATURE_NODES) * _INTERVAL_WIDTH - reach  # [interval, node]
    density = (1 - q) * _normal_density(z) + q * _normal_density(z - shift) if is_mixture else _normal_density(z)
    masses = _QUADRATURE_WEIGHTS * _INTERVAL_WIDTH * density
    return _connect_dots(grid, masses.sum(axis=1), (masses * (loss(z) - grid[:-1, None])).sum(axis=1), tail_mass)


def _locate_bulk(distribution: LossDistribution) -> tuple[float, float]:
    """The median, and the mean distance from it."""
    losses, probabilities, _ = distribution
    median = losses[np.searchsorted(np.cumsum(probabilities)[:-1], 0.5)]
    return median, (probabilities * np.abs(losses - median)).sum()


def _choose_grid(a: LossDistribution, b: LossDistribution) -> np.ndarray:
    """A grid for the sum of two losses: even near its bulk, and geometric far from it."""
    lowest = a.losses[0] + b.losses[0]
    highest = a.losses[-1] + b.losses[-1]
    if lowest == highest:
        return np.array([lowest, highest])
    median_a, spread_a = _locate_bulk(a)
    median_b, spread_b = _locate_bulk(b)
    centre = median_a + median_b
    scale = max(2 * math.hypot(spread_a, spread_b), 1e-9 * (highest - lowest))
    steps = np.linspace(math.asinh((lowest - centre) / scale), math.asinh((highest - centre) / scale), _GRID_POINTS)
    return np.concatenate([[lowest], np.clip(centre + scale * np.sinh(steps[1:-1]), lowest, highest), [highest]])


def _cut_tails(distribution: LossDistribution, tail_mass: float) -> LossDistribution:
    """Moves up to `tail_mass` of the lowest losses up to the next one, and as much of the highest to infinity."""
    losses, probabilities, infinite = distribution
    start = np.searchsorted(np.cumsum(probabilities), tail_mass, "right")
    end = len(losses) - np.searchsorted(np.cumsum(probabilities[::-1]), tail_mass, "right")
    kept = probabilities[start:end].copy()
    kept[0] += probabilities[:start].sum()
    return LossDistribution(losses[start:end], kept, infinite + probabilities[end:].sum())


def compose(a: LossDistribution, b: LossDistribution, tail_mass: float) -> LossDistribution:
    """The loss of two mechanisms together, which is the sum of their losses."""
    grid = _choose_grid(a, b)
    losses = np.add.outer(a.losses, b.losses).ravel()
    probabilities = np.outer(a.probabilities, b.probabilities).ravel()
    intervals = np.searchsorted(grid[1:-1], losses)
    masses = np.bincount(intervals, probabilities, len(grid) - 1)
    moments = np.bincount(intervals, probabilities * (losses - grid[intervals]), len(grid) - 1)
    return _cut_tails(_connect_dots(grid, masses, moments, a.infinite + b.infinite), tail_mass)


def find_epsilon(distribution: LossDistribution, delta: float) -> float:
    """The least epsilon at which the expectation of max(0, 1 - exp(epsilon - loss)) is at most `delta`."""
    losses, probabilities, delta_here = distribution
    if delta_here > delta:
        return math.inf
    # From the top down: delta at losses[k], and the sum of probability times exp(losses[k] - loss) from there up.
    discounted = 0.0
    for k in np.flatnonzero(losses > 0)[::-1]:
        discounted += probabilities[k]
        width = losses[k] - max(0, losses[k - 1] if k > 0 else 0)
        delta_below = delta_here - discounted * math.expm1(-width)
        if delta_below > delta:
            ratio = (delta_here - delta) / discounted
            return float(losses[k] + max(-width, math.log1p(ratio) if ratio > -1 else -math.inf))
        delta_here = delta_below
        discounted *= math.exp(-width)
    return 0
