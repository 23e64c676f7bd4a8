"""What a job's privacy and compression do to each task's reply.

The site works this out from the job for itself, so nothing that a server asks can make it skip a step.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from .errors import Unsupported
from .secure.fixed_point import FixedPointCodec
from .secure.parameters import MIN_HONEST_SUMMANDS, MIN_SUMMANDS, choose_parameters, count_threats

_DEFAULT_CLIENTS = 10
_MIN_SAMPLED_CLIENTS = 30
"""With fewer expected, a secret draw of under three clients is too likely."""
_SUM_RESOLUTION = 2**-24


def _between(low: float, high: float) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, int | float) and low <= value <= high


_is_minority = _between(0, math.nextafter(0.5, 0))
_is_fraction = _between(math.ulp(0), 1)

_KNOWN_SETTINGS: dict[str, dict[str, Callable[[Any], bool]]] = {
    "privacy.secureAggregation": {
        "dropout": _is_minority,
        "collusion": _is_minority,
        "range": _between(1, 1e12),
        "maxWeight": _between(1, 1e12),
        "resolution": _is_fraction,
    },
    "privacy.dp": {
        "clipNorm": _between(math.ulp(0), 1e12),
        "noiseMultiplier": _between(0.01, 1e6),
        "epsilon": _between(math.ulp(0), 1e4),
        "delta": _between(math.ulp(0), math.nextafter(1, 0)),
        "adaptive": lambda value: isinstance(value, dict),
    },
    "compression": {
        "name": lambda value: value in ("none", "fp16", "int8", "top-k"),
        "feedback": lambda value: isinstance(value, bool),
        "share": _is_fraction,
    },
}


def _check_settings(job: dict[str, Any]) -> None:
    """A setting that a newer server adds may be a promise to the site, so none is passed over."""
    if "unit" in job["privacy"].get("dp", {}):
        raise Unsupported(
            "the Python client does not support privacy.dp.unit, since it cannot make a site's own loop run DP-SGD"
        )
    sections = {f"privacy.{name}": options for name, options in job["privacy"].items()}
    for path, options in {**sections, "compression": job["compression"]}.items():
        if path not in _KNOWN_SETTINGS:
            raise Unsupported(f"the Python client does not support {path}")
        for key, value in options.items():
            if not _KNOWN_SETTINGS[path].get(key, lambda _: False)(value):
                raise Unsupported(f"the Python client does not support {path}.{key} = {value}")


class TaskRules(NamedTuple):
    release: Literal["sum", "buffer", "scores", "each"]
    """What the server does with the replies. Only a sum can get noise, and only a sum or scores can be masked."""
    kinds: tuple[str, ...]
    """The kinds of field that leave the site, in the words of a policy's `forbid`."""


class Protections:
    """Raises `Unsupported` for a job whose settings are unknown, or cannot protect the site as they say."""

    def __init__(self, job: dict[str, Any]) -> None:
        _check_settings(job)
        self.job = job
        self.secure: dict[str, float] | None = job["privacy"].get("secureAggregation")
        self.dp: dict[str, Any] | None = job["privacy"].get("dp")
        self.compression: dict[str, Any] | None = job["compression"] if job["compression"]["name"] != "none" else None
        self.is_external: bool = job["model"]["name"] == "external"
        self.shares_statistics = not self.is_external and not self.dp

        clients = job["clients"]
        grouped_count = sum(group["count"] for group in clients.get("groups", []))
        self._count: int = clients.get("count") or grouped_count or _DEFAULT_CLIENTS
        self._per_round: int = clients.get("perRound", self._count)
        self.sampling_rate = self._per_round / self._count
        self.resolution = self.secure["resolution"] if self.secure else _SUM_RESOLUTION
        """What a sum rounds each value to."""
        self.codec = self._create_codec(self.secure) if self.secure else None
        self.tasks = self._list_tasks()
        """The only tasks that the site answers."""
        if problem := self._find_problem():
            raise Unsupported(f"the job's privacy does not hold: {problem}")

    def is_masked(self, task: str) -> bool:
        return self.secure is not None and self.tasks[task].release in ("sum", "scores")

    def _create_codec(self, options: dict[str, float]) -> FixedPointCodec:
        if not self.dp:
            return FixedPointCodec(options["range"], options["maxWeight"], self.resolution, self._per_round)
        # Every weight is 1, and a secret draw has no fixed size.
        return FixedPointCodec(options["range"], 1, self.resolution, max(self._count, 2 * self._per_round + 64))

    def _list_tasks(self) -> dict[str, TaskRules]:
        method = self.job["method"]["name"]
        tasks = {}
        if method not in ("stats", "evaluate"):
            has_number = "adaptive" in self.dp if self.dp else not self.is_external
            kinds = ("tensors", "number") if has_number else ("tensors",)
            tasks["train"] = TaskRules("buffer" if method == "fedbuff" else "sum", kinds)
        # Differential privacy withholds all that noise on a sum cannot cover.
        if self.dp or method == "stats":
            return tasks
        if self.is_external:
            tasks["evaluate"] = TaskRules("scores", ("number",) if self.secure else ("records",))
            tasks["starting-weights"] = TaskRules("each", ("tensors",))
        else:
            tasks["evaluate"] = TaskRules("scores", ("number",))
            tasks["evaluate-pooled"] = TaskRules("scores", ("number", "tensors"))
        return tasks

    def _find_problem(self) -> str | None:
        if not self.secure and not self.dp:
            return None
        if not 1 <= self._per_round <= self._count:
            return "clients.perRound is outside 1..clients.count"
        if (rule := self.job["aggregation"]["name"]) != "mean":
            return f'"{rule}" must see each update'
        if any(rules.release == "buffer" for rules in self.tasks.values()):
            return "a buffered method must see each update"
        if not self.secure or not self.codec:
            return None
        if self.compression:
            return "masked updates cannot be compressed"
        if self._per_round < MIN_SUMMANDS:
            return f"secure aggregation needs at least {MIN_SUMMANDS} clients in a round"
        if self.dp and self._per_round < min(self._count, _MIN_SAMPLED_CLIENTS):
            return f"with both kinds of privacy a round must have every client, or at least {_MIN_SAMPLED_CLIENTS}"
        if self.codec.cohort_size > self.codec.max_cohort_size():
            return "at its range, maxWeight and resolution a secure sum could overflow"
        dropouts, colluders = count_threats(self._per_round, self.secure)
        if max(MIN_SUMMANDS, self._per_round - dropouts) - colluders < MIN_HONEST_SUMMANDS:
            return f"if {dropouts} clients drop out and {colluders} collude, a sum gives away the reply that is left"
        if not choose_parameters(self._per_round, self.secure):
            return f"no number of neighbours is safe for {self._per_round} clients"
        return None
