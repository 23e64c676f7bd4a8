"""What each run has cost the site. docs/privacy.md gives the rules, and the TypeScript client keeps the same file."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CoveyError, JobDeclined
from ..storage import write_atomically
from .accountant import Accountant, compute_epsilon

Entry = dict[str, Any]

_ENTRY_KEYS = ("epsilon", "delta", "committedRound", "startId", "answered", "countedSums", "restoredTo", "steps")
"""In the order that the checksum takes them."""
_ROUNDING_TOLERANCE = 1e-6
"""A fraction of the budget. It lets in a job that spends exactly what is left, despite rounding errors."""


def _stringify(value: Any) -> str:
    """As JavaScript's JSON.stringify, which writes some numbers differently from Python."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_stringify(key)}:{_stringify(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_stringify, value)) + "]"
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False)
    if value == 0 or 1e-6 <= abs(value) < 1e21:
        return np.format_float_positional(value, trim="-")
    return np.format_float_scientific(value, trim="-", exp_digits=1)


def _hash_entries(entries: dict[str, Entry]) -> str:
    return hashlib.sha256(_stringify(entries).encode()).hexdigest()


def read_entries(path: Path) -> dict[str, Entry]:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        entries: dict[str, Entry] = stored["runs"]
        has_costs = all(entry["epsilon"] >= 0 and entry["delta"] >= 0 for entry in entries.values())
        if has_costs and (
            stored["format"] == 1 or (stored["format"] in (2, 3) and stored["sha256"] == _hash_entries(entries))
        ):
            return entries
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise CoveyError(f"{path} is damaged, or comes from a newer Covey. Restore it, or upgrade.")


def write_entries(path: Path, entries: dict[str, Entry]) -> None:
    runs = {run: {key: entry[key] for key in _ENTRY_KEYS if key in entry} for run, entry in entries.items()}
    # Format 3 adds the `steps` of DP-SGD, which only the TypeScript client takes.
    version = 3 if any("steps" in entry for entry in runs.values()) else 2
    write_atomically(path, _stringify({"format": version, "runs": runs, "sha256": _hash_entries(runs)}).encode())


def _with_cost_at_least(entry: Entry, epsilon: float, delta: float) -> Entry:
    """A cost never falls, whatever a later job or accountant makes of the same rounds."""
    return {**entry, "epsilon": max(entry["epsilon"], epsilon), "delta": max(entry["delta"], delta)}


def _was_restored(entry: Entry, committed_round: int, start_ids: Sequence[str]) -> bool:
    has_forgotten_start = "startId" in entry and len(start_ids) > 0 and entry["startId"] not in start_ids
    return committed_round < entry.get("committedRound", 0) or has_forgotten_start


class Ledger:
    """One run's entry in the site's ledger. A method raises `JobDeclined` rather than pass the policy's `budget`."""

    def __init__(
        self, state: Path, run_id: str, accountant: Accountant, budget: Mapping[str, float] | None, is_secure: bool
    ) -> None:
        self._path = state / "privacy-spent.json"
        self._run_id = run_id
        self._accountant = accountant
        self._budget = budget
        self._is_secure = is_secure

    def check_job(self) -> None:
        """A site joins only if the whole job fits what is left."""
        cost = {"epsilon": self._accountant.planned_epsilon, "delta": self._accountant.delta}
        self._check_budget(read_entries(self._path), cost, "the job can spend")

    def record_position(self, committed_round: int, start_ids: Sequence[str]) -> None:
        """Call with every settlement."""
        self._update(lambda stored: self._move_entry(stored, committed_round, start_ids))

    def record_reply(self, assignment: Any) -> None:
        """Call before a reply to a noised sum can leave, however often it has left before."""

        def charge(stored: Entry | None) -> Entry:
            # A server sends a settlement before any assignment, but the ledger must not rest on that.
            entry = stored or self._move_entry(None, 0, [])
            name = f"{assignment.round} {assignment.turn} {assignment.request.digest}"
            counted = [each for each in entry.get("countedSums", []) if each.startswith(f"{assignment.round} ")]
            if self._accountant.q < 1 or name in counted:
                return entry
            return self._add_answers({**entry, "countedSums": [*counted, name]}, 1, assignment.noise_multiplier)

        self._update(charge)

    def _move_entry(self, stored: Entry | None, committed_round: int, start_ids: Sequence[str]) -> Entry:
        is_restore = stored is not None and _was_restored(stored, committed_round, start_ids)
        entry: Entry = {"epsilon": 0, "delta": 0, **(stored or {}), "committedRound": committed_round}
        entry.pop("startId", None)
        if start_ids:
            entry["startId"] = start_ids[-1]
        if self._accountant.q < 1:
            if is_restore:
                entry["restoredTo"] = [*entry.get("restoredTo", []), committed_round]
            return self._charge_sampled_run(entry)
        if stored and "committedRound" not in stored:
            # Release 0.1.0 stored only the cost.
            return self._add_answers(entry, committed_round)
        if not is_restore:
            return entry
        # The backup may hold a secure sum with this site's reply in it, which the others can open again without it.
        reopened_sums = 1 if self._is_secure and "answered" in entry else 0
        return self._add_answers({**entry, "countedSums": []}, reopened_sums)

    def _charge_sampled_run(self, entry: Entry) -> Entry:
        """A site cannot count the rounds that passed it over, so it pays for the job and what a restore repeats."""
        accountant = self._accountant
        repeats = [
            accountant.epsilon_after(max(0, accountant.planned_rounds - restored_round))
            for restored_round in entry.get("restoredTo", [])
        ]
        return _with_cost_at_least(
            entry, accountant.planned_epsilon + sum(repeats), accountant.delta * (1 + len(repeats))
        )

    def _add_answers(self, entry: Entry, count: int, claimed_noise: float = 0) -> Entry:
        """The site believes the server if it claims less noise than the job calls for, and never if it claims more."""
        if count == 0:
            return entry
        noise = min(self._accountant.noise, claimed_noise if claimed_noise > 0 else math.inf)
        counts = {group["noiseMultiplier"]: group["count"] for group in entry.get("answered", [])}
        counts[noise] = counts.pop(noise, 0) + count
        answered = [{"noiseMultiplier": each, "count": sums} for each, sums in counts.items()]
        # Sums with no sampling add up to one Gaussian mechanism.
        joint_noise = sum(sums / each**2 for each, sums in counts.items()) ** -0.5
        delta = self._accountant.delta
        return _with_cost_at_least({**entry, "answered": answered}, compute_epsilon(1, joint_noise, 1, delta), delta)

    def _update(self, change: Callable[[Entry | None], Entry]) -> None:
        entries = read_entries(self._path)
        entry = change(entries.get(self._run_id))
        if entry != entries.get(self._run_id):
            self._check_budget(entries, entry, "with the rounds that were repeated, the run would spend")
            write_entries(self._path, {**entries, self._run_id: entry})

    def _check_budget(self, entries: dict[str, Entry], cost: Entry, subject: str) -> None:
        if not self._budget:
            return
        for parameter in ("epsilon", "delta"):
            limit = self._budget[parameter]
            remaining = limit - sum(entry[parameter] for run, entry in entries.items() if run != self._run_id)
            if cost[parameter] > remaining + _ROUNDING_TOLERANCE * limit:
                needed, left = (_stringify(float(f"{amount:.3g}")) for amount in (cost[parameter], max(0, remaining)))
                raise JobDeclined(f"{subject} {parameter} {needed}, and its budget has {left} left for it")
