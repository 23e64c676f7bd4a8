"""Joins a server, runs its assignments, and reconnects whenever the connection is lost."""

import contextlib
import json
import logging
import os
import queue
import random
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors.numpy import load

from . import tree
from .channel import UntrustedServer
from .connection import PROTOCOL_VERSION, Connection
from .data import Data
from .errors import CoveyError, Disconnected, NotFound, ProxyCredentialsError, TimedOut, Unsupported
from .identity import Identity
from .invitation import parse
from .printable import printable
from .tasks import METHOD_VERSIONS, Score, Task, Trained, Weights, answer, check_supported


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg = printable(record.getMessage())
    record.args = None
    return True


log = logging.getLogger("covey_client")
log.addHandler(logging.NullHandler())
log.addFilter(_make_printable)

_HEARTBEAT_TIMEOUT_INTERVALS = 4


class _EventStream:
    """Reads the Join stream and keeps the session alive, on threads of their own, while the caller's thread trains."""

    def __init__(self, connection: Connection, request: dict[str, object]) -> None:
        self._connection = connection
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.withdrawn: set[str] = set()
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


class _Site:
    """A site's part in a job. It keeps the last reply and any partial download across reconnections."""

    def __init__(self, data: Data, train: Callable[[Task], Trained], evaluate: Callable[[Task], Score] | None) -> None:
        self._data = data
        self._train = train
        self._evaluate = evaluate
        self._reply_assignment_id = ""
        self._reply = b""
        self._download_digest = ""
        self._downloaded = bytearray()

    def take_part(self, connection: Connection, name: str, offer: Any) -> Weights | None:
        job = json.loads(offer.job_json)
        try:
            check_supported(job)
        except Unsupported as error:
            with contextlib.suppress(Disconnected):
                connection.call("Decline", run_id=offer.run_id, reason=str(error))
            raise
        request: dict[str, object] = {
            "protocol_version": PROTOCOL_VERSION,
            "run_id": offer.run_id,
            "method_version": METHOD_VERSIONS[job["method"]["name"]],
            "client_ids": [name],
            "pools_scores": True,
            "description_json": json.dumps(self._data.description),
        }
        events = _EventStream(connection, request)
        schema = {}
        try:
            while not (event := events.next()).HasField("end"):
                if event.HasField("data_schema"):
                    schema = json.loads(event.data_schema.json)
                elif event.HasField("assignment") and event.assignment.id not in events.withdrawn:
                    with contextlib.suppress(NotFound):
                        self._run_assignment(connection, event.assignment, job, schema)
            if event.end.failure:
                raise CoveyError(f"The run failed on the server. {event.end.failure}")
            # The server exits once it has announced the end, so a failed download is not retried.
            with contextlib.suppress(Disconnected):
                return load(self._fetch(connection, event.end.model)) if event.end.HasField("model") else None
            return None
        finally:
            events.closed.set()

    def _fetch(self, connection: Connection, payload: Any) -> bytes:
        if self._download_digest != payload.digest:
            self._download_digest = payload.digest
            self._downloaded = bytearray()
        return connection.fetch(payload, self._downloaded)

    def _run_assignment(
        self, connection: Connection, assignment: Any, job: dict[str, Any], schema: dict[str, Any]
    ) -> None:
        if self._reply_assignment_id != assignment.id:
            weights = tree.decode(self._fetch(connection, assignment.request))["weights"]
            task = Task(assignment.round, weights, job, schema)
            self._reply = tree.encode(answer(assignment.task, task, self._train, self._evaluate))
            self._reply_assignment_id = assignment.id
        if reason := connection.deliver(assignment, self._reply).reason:
            log.warning("Round %d refused the reply to %s: %s", assignment.round, assignment.task, reason)


def backoff_seconds(failures: int, timed_out: bool, jitter: float) -> float:
    """Exponential backoff with jitter. Repeated timeouts suggest an overloaded server, and widen the jitter."""
    spread = min(20 * (failures - 1), 60) if timed_out else 0
    return min(0.05 * (1 << min(failures, 6)), 2) * (1 + jitter) / 2 + spread * jitter


def join(
    invitation: str,
    *,
    data: Data,
    train: Callable[[Task], Trained],
    evaluate: Callable[[Task], Score] | None = None,
    state: str | os.PathLike[str],
    name: str | None = None,
) -> Weights | None:
    """Takes part in one job, through any loss of the connection. Returns its final weights, if they can be had.

    `state` is a folder for the site's key. `train` and `evaluate` run on the calling thread, and what they raise
    passes through.
    """
    endpoint = parse(invitation)
    identity = Identity.load(Path(state))
    site = _Site(data, train, evaluate)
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
            if failures == 0:
                log.warning("No connection: %s. Trying again until there is one.", error)
            failures += 1
            endpoint = endpoint.with_next_address()
            time.sleep(backoff_seconds(failures, isinstance(error, TimedOut), random.random()))
