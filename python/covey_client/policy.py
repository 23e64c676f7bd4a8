"""A site's rules for the jobs that it joins. The keys are those of `covey client --policy`."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from .data import normalize_column_name
from .errors import CoveyError, JobDeclined
from .protections import Protections

_KINDS = ("tensors", "number", "records", "text", "statistics")
_DEFAULT_DELTA = 1e-4

Rule = tuple[Callable[[Any], bool], str]
"""A test of a key's value, and what the value must be."""


def _is_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _is_positive(value: Any, limit: float = math.inf) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < limit


_KEYS: dict[str, Rule] = {
    "methods": (_is_names, "a list of methods"),
    "forbid": (lambda value: _is_names(value) and set(value) <= set(_KINDS), f"a list of any of {', '.join(_KINDS)}"),
    "columns": (_is_names, "a list of names, with quotes round any that is a number"),
    "requireSecureAggregation": (lambda value: isinstance(value, bool), "true or false"),
    "anonymize": (lambda value: isinstance(value, bool | Mapping), "true, false or a set of keys"),
    "budget": (lambda value: isinstance(value, Mapping) and "epsilon" in value, "a set of keys with an epsilon"),
}
_BUDGET_KEYS: dict[str, Rule] = {
    "epsilon": (_is_positive, "a number above 0"),
    "delta": (lambda value: _is_positive(value, 1), "a number between 0 and 1"),
    "unit": (lambda value: value == "client", '"client", since a Python site does not run DP-SGD'),
}


def _check_keys(values: Mapping[str, Any], rules: dict[str, Rule], where: str) -> None:
    """A key that is unknown or has no value is an error, since ignoring it would allow more than the site meant."""
    for key, value in values.items():
        if key not in rules:
            raise CoveyError(f"{where}{key} is not a key of a Python site's policy. Use one of {', '.join(rules)}.")
        is_valid, expected = rules[key]
        if not is_valid(value):
            raise CoveyError(f"{where}{key} must be {expected}.")


def _read_file(path: Path) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise CoveyError(f"Cannot read the policy {path}: {error.strerror}.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise CoveyError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def _name_columns(names: list[str]) -> str:
    return ("the column " if len(names) == 1 else "the columns ") + ", ".join(f'"{name}"' for name in names)


def _list_required_columns(data: dict[str, Any]) -> list[str]:
    """The columns that a job's `data` names as features or as the label, and cannot do without."""
    features = data.get("features")
    label = data.get("label", "label" if features else None)
    names = list(data["types"])
    if features:
        unused = [
            *data["ignore"],
            label,
            data.get("entity"),
            *(each["name"] for each in features if each.get("optional")),
        ]
        declared = {normalize_column_name(name): name for name in [*names, *(each["name"] for each in features)]}
        names = _find_absent(declared.values(), [name for name in unused if name])
    return [*names, label] if label else names


def _find_absent(names: Iterable[str], among: Iterable[str]) -> list[str]:
    keys = set(map(normalize_column_name, among))
    return [name for name in names if normalize_column_name(name) not in keys]


class Policy:
    """Its checks raise `JobDeclined`. They inspect the job, and trust no claim by the server about it."""

    def __init__(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        where = "The policy" if isinstance(source, Mapping) else os.fspath(source)
        rules = source if isinstance(source, Mapping) else _read_file(Path(source))
        if not isinstance(rules, Mapping):
            raise CoveyError(f'{where}: a policy is a set of keys, such as "forbid: [statistics]".')
        _check_keys(rules, _KEYS, f"{where}: ")
        _check_keys(rules.get("budget", {}), _BUDGET_KEYS, f"{where}: budget.")
        if rules.get("anonymize", False) is not False:
            warnings.warn(f"{where}: anonymize has no effect, since a Python site sends no text.", stacklevel=3)
        self._methods: list[str] | None = rules.get("methods")
        self._forbidden: list[str] = rules.get("forbid", [])
        self._columns: list[str] | None = rules.get("columns")
        self._requires_secure_aggregation: bool = rules.get("requireSecureAggregation", False)
        self.budget = {"delta": _DEFAULT_DELTA, **rules["budget"]} if "budget" in rules else None
        """The site's total `epsilon` and `delta`, over all jobs."""

    def check_data(self, description: dict[str, Any]) -> None:
        """The site's own code reads its table, so a column that may not be used cannot be left out for it."""
        if self._columns is not None and (forbidden := _find_absent(description.get("columns", []), self._columns)):
            raise CoveyError(f"The policy does not allow {_name_columns(forbidden)}. Leave that out of Data.table.")

    def check_job(self, protections: Protections, description: dict[str, Any]) -> None:
        method = protections.job["method"]["name"]
        if self._methods is not None and method not in self._methods:
            raise JobDeclined(f'"{method}" is not among its methods')
        if self._requires_secure_aggregation and not protections.secure:
            raise JobDeclined("it requires secure aggregation")
        if self.budget and not protections.dp:
            raise JobDeclined("it requires differential privacy")
        if "statistics" in self._forbidden and protections.shares_statistics:
            raise JobDeclined("it forbids statistics, which the job asks for before round 1")
        if self._columns is not None:
            if description["kind"] != "table":
                raise JobDeclined("it allows only some columns of a table, and the job does not train on a table")
            if forbidden := _find_absent(_list_required_columns(protections.job["data"]), self._columns):
                raise JobDeclined(f"it does not allow {_name_columns(forbidden)}")
        for task, rules in protections.tasks.items():
            for kind in rules.kinds:
                if kind in self._forbidden:
                    raise JobDeclined(f'it forbids {kind}, which "{task}" sends')

    def check_task(self, protections: Protections, task: str) -> None:
        """Only the server knows whether it will ask this site for the starting weights."""
        if self._requires_secure_aggregation and not protections.is_masked(task):
            raise JobDeclined(f'it requires secure aggregation, which does not cover "{task}": give the job model.from')
