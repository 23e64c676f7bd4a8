"""Joins a server, runs its assignments, and reconnects whenever the connection is lost."""

import contextlib
import json
import logging
import os
import queue
import random
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors.numpy import load

from .arrays import Weights
from .channel import UntrustedServer
from .connection import PROTOCOL_VERSION, Connection
from .data import Data
from .errors import (
    CoveyError,
    Disconnected,
    JobDeclined,
    NotFound,
    ProxyCredentialsError,
    Refused,
    TimedOut,
    UnknownLabel,
    Unsupported,
)
from .external import ExternalLearner
from .identity import Identity
from .invitation import Invitation, parse
from .participant import Participant
from .policy import Policy
from .printable import printable
from .storage import lock_folder
from .tasks import METHOD_VERSIONS, BuiltInLearner, Evaluated, Learner, Score, Task, Trained


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg = printable(record.getMessage())
    record.args = None
    return True


# It has no handler, so Python prints its warnings where the program has not set up logging.
log = logging.getLogger("covey_client")
log.addFilter(_make_printable)

_HEARTBEAT_TIMEOUT_INTERVALS = 4


class _EventStream:
    """Reads the Join stream and keeps the session alive, on threads of their own, while the caller's thread trains."""

    def __init__(self, connection: Connection, request: dict[str, object]) -> None:
        self._connection = connection
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.withdrawn: set[str] = set()
        self.start_ids: list[str] = []
        self.closed = threading.Event()
        threading.Thread(target=self._read, args=(request,), daemon=True).start()

    def next(self) -> Any:
        event = self._queue.get()
        if isinstance(event, Exception):
            raise event
        return event

    def _read(self, request: dict[str, object]) -> None:
        try:
            for event in self._connection.stream("Join", **request):
                if event.HasField("welcome"):
                    self.start_ids = list(event.welcome.start_ids)
                    threading.Thread(target=self._send_heartbeats, args=(event.welcome,), daemon=True).start()
                elif event.HasField("withdrawal"):
                    self.withdrawn.add(event.withdrawal.assignment_id)
                else:
                    self._queue.put(event)
            raise Disconnected("the server ended the session")
        except Exception as error:
            self._queue.put(error)

    def _send_heartbeats(self, welcome: Any) -> None:
        seconds = welcome.heartbeat_ms / 1000
        timeout_seconds = _HEARTBEAT_TIMEOUT_INTERVALS * seconds
        try:
            while not self.closed.wait(seconds):
                self._connection.call("Heartbeat", timeout_seconds, session_id=welcome.session_id)
        except (CoveyError, Disconnected) as error:
            self._queue.put(error)
            self._connection.close()


def _explain_decline(error: CoveyError) -> str:
    """What the server's operator is told, which must quote no data."""
    if isinstance(error, JobDeclined):
        return f"its policy does not allow it: {error.reason}"
    return "its data has a label that the run lacks" if isinstance(error, UnknownLabel) else str(error)


class _Site:
    """A site's part in a job. It keeps its participant and any partial download across reconnections."""

    def __init__(self, learner: Learner, policy: Policy, state: Path) -> None:
        self._learner = learner
        self._policy = policy
        self._state = state
        self._participants: dict[tuple[str, str, str], Participant] = {}
        self._download_digest = ""
        self._downloaded = bytearray()

    def take_part(self, connection: Connection, name: str, offer: Any) -> Weights | None:
        try:
            key = (name, offer.run_id, offer.job_json)
            if key not in self._participants:
                self._participants = {key: Participant(offer, name, self._learner, self._policy, self._state)}
            return self._follow_run(connection, name, offer.run_id, self._participants[key])
        except (Unsupported, JobDeclined, UnknownLabel) as error:
            with contextlib.suppress(Disconnected, CoveyError):
                connection.call("Decline", run_id=offer.run_id, client_id=name, reason=_explain_decline(error))
            raise

    def _follow_run(self, connection: Connection, name: str, run_id: str, participant: Participant) -> Weights | None:
        request: dict[str, object] = {
            "protocol_version": PROTOCOL_VERSION,
            "run_id": run_id,
            "method_version": METHOD_VERSIONS.get(participant.job["method"]["name"], 0),
            "client_ids": [name],
            "pools_scores": True,
            "description_json": participant.describe(),
        }
        events = _EventStream(connection, request)
        # A server that has restarted may have no schema yet.
        participant.schema = None
        try:
            while not (event := events.next()).HasField("end"):
                if event.HasField("data_schema"):
                    participant.accept_schema(json.loads(event.data_schema.json))
                elif event.HasField("settlement"):
                    participant.settle(event.settlement, events.start_ids)
                elif event.HasField("assignment") and event.assignment.id not in events.withdrawn:
                    with contextlib.suppress(NotFound):
                        self._run_assignment(connection, participant, event.assignment)
            if event.end.failure:
                raise CoveyError(f"The run failed on the server. {event.end.failure}")
            # The server exits once it has announced the end, so a failed download is not retried.
            with contextlib.suppress(Disconnected):
                if event.end.HasField("model"):
                    return self._learner.restore(load(self._fetch(connection, event.end.model)))
            return None
        finally:
            events.closed.set()

    def _fetch(self, connection: Connection, payload: Any) -> bytes:
        if self._download_digest != payload.digest:
            self._download_digest = payload.digest
            self._downloaded = bytearray()
        return connection.fetch(payload, self._downloaded)

    def _run_assignment(self, connection: Connection, participant: Participant, assignment: Any) -> None:
        try:
            answer = participant.answer(assignment, lambda: self._fetch(connection, assignment.request))
        except Refused as refusal:
            log.warning("The site has no reply to %s in round %d: %s", assignment.task, assignment.round, refusal)
            connection.refuse(assignment, str(refusal))
            return
        if reason := connection.deliver(assignment, answer.reply, answer.kept_state).reason:
            log.warning("Round %d refused the reply to %s: %s", assignment.round, assignment.task, reason)


def backoff_seconds(failures: int, timed_out: bool, jitter: float) -> float:
    """Exponential backoff with jitter. Repeated timeouts suggest an overloaded server, and widen the jitter."""
    spread = min(20 * (failures - 1), 60) if timed_out else 0
    return min(0.05 * (1 << min(failures, 6)), 2) * (1 + jitter) / 2 + spread * jitter


def join(
    invitation: str,
    *,
    weights: Mapping[str, Any] | None = None,
    data: Data | None = None,
    train: Callable[[Task], Trained],
    evaluate: Callable[[Task], Evaluated | Score] | None = None,
    state: str | os.PathLike[str],
    name: str | None = None,
    policy: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    stop: threading.Event | None = None,
) -> Weights | None:
    """Takes part in one job, through any loss of the connection. Returns its final weights, if they can be had.

    For `model: external`, give `weights`, such as a `state_dict()`. For a model that Covey knows, give `data`.
    `state` is a folder for the site's key, its privacy ledger and its open rounds. `policy` is the path of a policy
    file, or its keys. `train` and `evaluate` run on the calling thread, and what they raise passes through.
    Once `stop` is set, a site that has no connection returns None and does not try again.
    """
    learner: Learner
    if weights is not None and data is None:
        learner = ExternalLearner(weights, train, evaluate)
    elif data is not None and weights is None:
        learner = BuiltInLearner(data, train, evaluate)
    else:
        raise CoveyError('Give either `weights`, for "model: external", or `data`, for a model that Covey knows.')
    endpoint = parse(invitation)
    site_policy = Policy({} if policy is None else policy)
    site_policy.check_data(learner.description)
    folder = Path(state).absolute()
    with lock_folder(folder):
        site = _Site(learner, site_policy, folder)
        return _stay_connected(site, endpoint, Identity.load(folder), name, stop or threading.Event())


def _stay_connected(
    site: _Site, endpoint: Invitation, identity: Identity, name: str | None, stop: threading.Event
) -> Weights | None:
    failures = 0
    ever_reached = False
    while True:
        try:
            with contextlib.closing(Connection(endpoint)) as connection:
                site_name = connection.sign_in(identity, name or f"site-{identity.derive('name')[:8]}")
                request = {"protocol_version": PROTOCOL_VERSION, "wait": True, "has_revised_defaults": True}
                while not (offer := connection.call("GetJob", **request)).run_id:
                    log.debug("The server has no job yet.")
                failures = 0
                ever_reached = True
                return site.take_part(connection, site_name, offer)
        except (Disconnected, UntrustedServer) as error:
            # An untrusted certificate is fatal only at first. Later it may come from a captive portal.
            if isinstance(error, UntrustedServer) and not ever_reached:
                raise
            if isinstance(error, ProxyCredentialsError) and not ever_reached:
                raise CoveyError(f"Cannot reach the server: {error}.") from None
            if failures == 0 and not stop.is_set():
                log.warning("No connection: %s. Trying again until there is one.", error)
            failures += 1
            endpoint = endpoint.with_next_address()
            if stop.wait(backoff_seconds(failures, isinstance(error, TimedOut), random.random())):
                return None
