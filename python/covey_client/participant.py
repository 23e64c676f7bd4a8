"""One site in one run. Every reply passes through here, to be checked, clipped, and masked or compressed."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import tree
from .compression import Tensors, compress
from .errors import Refused, UnknownLabel, Unsupported
from .policy import Policy
from .pooling import to_dense_scores
from .privacy.accountant import Accountant
from .privacy.clipping import clip_update
from .privacy.ledger import Ledger
from .protections import Protections
from .secure import statistics
from .secure.client import SecAggClient
from .secure.messages import parse_message
from .storage import RoundStore, to_file_name
from .tasks import Learner

log = logging.getLogger("covey_client")


class Answer(NamedTuple):
    reply: bytes
    kept_state: bool = False
    """The site has stored residuals, which the server names in its next assignment if this reply counts."""


_READY = Answer(tree.encode({"values": {}, "weight": 1}))
"""Under secure aggregation a task's answer only says that the real reply is ready."""


def _check_reply(values: dict[str, Any], weight: float) -> None:
    """The server cannot check what is masked, and clipping or compression would spread one NaN over the reply."""
    if not weight > 0:
        raise Refused("its weight is not a number above 0")
    for field, value in values.items():
        if isinstance(value, dict):
            for name, tensor in value.items():
                if not np.isfinite(tensor).all():
                    raise Refused(f'tensor "{field}/{name}" holds NaN or infinity')
        elif value is None or not np.isfinite(value):
            raise Refused(f'"{field}" is not a finite number')


def _normalize_label(label: str) -> str:
    """C4.5's files, such as Adult's, end some labels with a full stop."""
    return re.sub(r"(?<=.)\.$", "", label)


class Participant:
    """Raises `Unsupported` or `JobDeclined` unless the site can take part in the offered job, and may."""

    def __init__(self, offer: Any, name: str, learner: Learner, policy: Policy, state: Path) -> None:
        self.job: dict[str, Any] = json.loads(offer.job_json)
        self.schema: dict[str, Any] | None = None
        self._name = name
        self._learner = learner
        self._policy = policy
        self._store = RoundStore(state, offer.run_id)
        self._last_assignment_id = ""
        self._last_answer = Answer(b"")
        learner.check(self.job)
        # A copy of its own, since the site's functions are given the job and might change it.
        self._protections = protections = Protections(json.loads(offer.job_json))
        policy.check_job(protections, learner.description)
        self._ledger = None
        if protections.dp:
            accountant = Accountant(protections.dp, self.job["rounds"], protections.sampling_rate)
            self._ledger = Ledger(state, offer.run_id, accountant, policy.budget, protections.secure is not None)
            self._ledger.check_job()

    def describe(self) -> str:
        """What the site says on joining. Its statistics are summed in secret, or withheld, if the job has privacy."""
        description = dict(self._learner.description)
        if self._protections.dp and not self._protections.is_external:
            return ""
        if self._protections.secure:
            description.pop("statistics", None)
        return json.dumps(description)

    def accept_schema(self, schema: dict[str, Any]) -> None:
        """Under privacy the server never sees the site's labels, so it cannot check them."""
        classes = set(map(_normalize_label, schema.get("classes", [])))
        labels = self._learner.description.get("statistics", {}).get("labels", {}).get("values", [])
        for label, _ in labels:
            if classes and label and _normalize_label(label) not in classes:
                known = ", ".join(schema["classes"])
                raise UnknownLabel(
                    f'The label "{label}" is not among the run\'s, which are {known}. Leave its rows out.'
                )
        self.schema = schema

    def settle(self, settlement: Any, start_ids: Sequence[str]) -> None:
        """Handles the server's notice that rounds are committed."""
        if self._ledger:
            self._ledger.record_position(settlement.round, start_ids)
        self._store.prune(settlement.round, settlement.state_ids.get(self._name, ""), settlement.open_assignment_ids)

    def answer(self, assignment: Any, fetch_request: Callable[[], bytes]) -> Answer:
        """Raises `Refused` if the site has no answer to this assignment."""
        if statistics.TASK_NAME.fullmatch(assignment.task):
            return self._answer_statistics(assignment, fetch_request)
        if assignment.task not in self._protections.tasks:
            raise Unsupported(f'the Python client does not support the task "{assignment.task}" in this job')
        if assignment.round > self._protections.job["rounds"]:
            raise Refused(f"the job has no round {assignment.round}")
        self._policy.check_task(self._protections, assignment.task)
        if assignment.stage:
            if not self._protections.is_masked(assignment.task):
                raise Refused(f'"{assignment.task}" has no secure sum')
            return self._answer_stage(assignment, fetch_request())

        answer = self._find_answer(assignment.id)
        if not answer:
            answer = self._run_task(assignment, fetch_request())
            self._last_assignment_id = assignment.id
            self._last_answer = answer
        if self._ledger:
            self._ledger.record_reply(assignment)
        return answer

    def _find_answer(self, assignment_id: str) -> Answer | None:
        """A site's loop need not be repeatable, so a reply with a held vector or residuals is never computed twice."""
        if self._store.has(to_file_name(assignment_id, "held")):
            return _READY
        if reply := self._store.read(to_file_name(assignment_id, "reply")):
            return Answer(reply, kept_state=True)
        return self._last_answer if assignment_id == self._last_assignment_id else None

    def _run_task(self, assignment: Any, request: bytes) -> Answer:
        protections = self._protections
        task = assignment.task
        schema = self.schema or {}
        reply = self._learner.answer(task, tree.decode(request), assignment.round, self.job, schema)
        codec = protections.codec if protections.is_masked(task) else None
        compression = protections.compression if task == "train" else None
        if not (codec or compression or protections.dp):
            return Answer(tree.encode(reply))

        values = reply["values"]
        weight = reply["weight"]
        if task != "train" and not protections.is_external:
            values = to_dense_scores(task, values, len(schema["classes"]))
        _check_reply(values, weight)
        roles = tree.read_roles(request, "weights")
        if protections.dp:
            # What gets no noise stays at the site: the loss, the number of rows and integer tensors.
            delta = values["delta"]
            noised = {
                name: delta[name] for name in delta if delta[name].dtype == np.float32 and roles[name] != "frozen"
            }
            values = clip_update(noised, protections.dp, assignment.clip_norm, protections.resolution)
            weight = 1
        if codec:
            if self._ledger:
                # A stored vector can enter a sum, whether or not this answer is sent.
                self._ledger.record_reply(assignment)
            return self._hold(assignment.id, codec.encode(values, weight))
        if not compression:
            return Answer(tree.encode({"values": values, "weight": weight}))

        trainable = {name for name, role in roles.items() if role == "trainable"}
        delta, residuals = compress(values["delta"], trainable, compression, self._read_residuals(assignment.state_id))
        answer = Answer(tree.encode({"values": {**values, "delta": delta}, "weight": weight}), compression["feedback"])
        if answer.kept_state:
            self._store.write(to_file_name(assignment.id, "residuals"), tree.encode({"train": {"delta": residuals}}))
            self._store.write(to_file_name(assignment.id, "reply"), answer.reply)
        return answer

    def _read_residuals(self, state_id: str) -> Tensors:
        if not state_id:
            return {}
        if stored := self._store.read(to_file_name(state_id, "residuals")):
            return dict(tree.decode(stored)["train"]["delta"])
        log.warning("The state folder has lost what compression left out of earlier rounds. The site goes on without.")
        return {}

    def _answer_statistics(self, assignment: Any, fetch_request: Callable[[], bytes]) -> Answer:
        is_due = self.schema is None and (assignment.round, assignment.turn) == statistics.ROUND_AND_TURN
        if not (is_due and self._protections.secure and self._protections.shares_statistics):
            raise Refused("the job has no secure sum of statistics at this point")
        if assignment.stage:
            return self._answer_stage(assignment, fetch_request())
        if answer := self._find_answer(assignment.id):
            return answer
        request = tree.decode(fetch_request())
        return self._hold(
            assignment.id, statistics.encode_statistics(self._learner.description, assignment.task, request)
        )

    def _hold(self, assignment_id: str, vector: np.ndarray) -> Answer:
        """Keeps a reply back until secure aggregation has masks for it."""
        self._store.write(to_file_name(assignment_id, "held"), tree.encode({"words": vector.view("<i4")}))
        return _READY

    def _answer_stage(self, assignment: Any, request: bytes) -> Answer:
        """The protocol's state is stored before the answer is built, so a site that restarts gives the same answer."""
        assert self._protections.secure and self._protections.codec
        codec = statistics.CODEC if statistics.TASK_NAME.fullmatch(assignment.task) else self._protections.codec

        def read_held_vector(assignment_id: str) -> np.ndarray:
            held = self._store.read(to_file_name(assignment_id, "held"))
            if not held:
                raise Refused("this client holds no reply to that assignment")
            return np.array(tree.decode(held)["words"]).view(codec.dtype)

        client = SecAggClient(self._name, self._protections.secure, read_held_vector)
        # All attempts at one sum share a state, so that the site helps to open only one of them.
        file_name = f"{assignment.round}-{assignment.turn}.sum"
        stored = self._store.read(file_name)
        previous = tree.decode(stored) if stored else None
        state = client.advance(previous, parse_message(assignment.stage, tree.decode(request)))
        if state is not previous:
            self._store.write(file_name, tree.encode(state))
        return Answer(tree.encode({"values": client.build_answer(state), "weight": 1}))
