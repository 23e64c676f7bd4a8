"""Runs a Flower `NumPyClient` as the site of an external model. Flower itself is never imported."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .errors import CoveyError
from .site import join
from .tasks import Evaluated, Task, Trained


class NumPyClient(Protocol):
    """The part of `flwr.client.NumPyClient` that a run uses. Arguments are passed as Flower passes them."""

    def get_parameters(self, config: dict[str, Any]) -> list[Any]: ...

    def fit(self, parameters: list[Any], config: dict[str, Any], /) -> tuple[list[Any], int, dict[str, Any]]: ...

    def evaluate(self, parameters: list[Any], config: dict[str, Any], /) -> tuple[float, int, dict[str, Any]]: ...


def _unpack(result: Any, method: str, form: str) -> Sequence[Any]:
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise CoveyError(f"The client's `{method}` must return ({form}, num_examples, metrics).")
    return result


class FlowerSite:
    """Gives a client's list of arrays the names that Covey needs. Without names, each is named by its position."""

    def __init__(self, client: NumPyClient, initial_parameters: Sequence[Any] | Mapping[str, Any] | None) -> None:
        # `to_client()` wraps a NumPyClient, and a `client_fn` returns that wrapper.
        self._client: NumPyClient = getattr(client, "numpy_client", client)
        # Flower's lower-level Client has the same methods, with other arguments, and is its own `to_client()`.
        is_plain_client = hasattr(self._client, "to_client") and self._client.to_client() is self._client
        if is_plain_client or not hasattr(self._client, "fit"):
            raise CoveyError(f"join_flower takes a Flower NumPyClient, which {type(client).__name__} is not.")
        arrays = self._client.get_parameters(config={}) if initial_parameters is None else initial_parameters
        if len(arrays) == 0:
            raise CoveyError(
                "The client's `get_parameters` gave no arrays. Pass initial_parameters, as a list or a state_dict()."
            )
        self.weights = dict(arrays) if isinstance(arrays, Mapping) else {str(i): each for i, each in enumerate(arrays)}

    def train(self, task: Task) -> Trained:
        arrays, rows, metrics = _unpack(self._client.fit(*self._build_arguments(task)), "fit", "parameters")
        if len(arrays) != len(self.weights):
            raise CoveyError(f"The client's `fit` returned {len(arrays)} arrays, and it was given {len(self.weights)}.")
        return Trained(dict(zip(self.weights, arrays, strict=True)), rows, metrics=metrics)

    def evaluate(self, task: Task) -> Evaluated:
        loss, rows, metrics = _unpack(self._client.evaluate(*self._build_arguments(task)), "evaluate", "loss")
        return Evaluated(rows, loss, metrics)

    def _build_arguments(self, task: Task) -> tuple[list[np.ndarray], dict[str, Any]]:
        return [task.weights[name] for name in self.weights], {"server_round": task.round, **task.config}


def join_flower(
    invitation: str,
    client: NumPyClient,
    *,
    state: str | os.PathLike[str],
    initial_parameters: Sequence[Any] | Mapping[str, Any] | None = None,
    **options: Any,
) -> list[np.ndarray] | None:
    """Takes part in a job of `model: external`. Returns the final parameters in the client's order, if they can be had.

    `initial_parameters` takes the place of the client's `get_parameters`. A `state_dict()` there also names the arrays,
    so that the run's model file loads into the module. The other options are those of `join`.
    """
    site = FlowerSite(client, initial_parameters)
    final = join(invitation, weights=site.weights, train=site.train, evaluate=site.evaluate, state=state, **options)
    return None if final is None else [final[name] for name in site.weights]
