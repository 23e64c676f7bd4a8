"""A site that a test steers one assignment at a time, and the vectors that the TypeScript client has written."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from covey_client import Data, Trained, tree
from covey_client.participant import Participant
from covey_client.policy import Policy
from covey_client.tasks import BuiltInLearner

VECTORS = json.loads((Path(__file__).parents[2] / "protos" / "privacy-vectors.json").read_bytes())
RUN_ID = "0f" * 16
REQUEST = bytes.fromhex(VECTORS["update"][0])
TABLE = Data.table(["a"], [[1], [2]], ["no", "yes"])


def double(task):
    """Its update equals the weights that it is sent."""
    return Trained({name: 2 * values for name, values in task.weights.items()}, rows=48, loss=0.75)


def open_site(state, job, policy=None, train=double, evaluate=None, learner=None, name="b"):
    offer = SimpleNamespace(run_id=RUN_ID, job_json=json.dumps({**VECTORS["job"][0], **job}))
    return Participant(offer, name, learner or BuiltInLearner(TABLE, train, evaluate), Policy(policy or {}), state)


def make_id(round):
    return f"{round}-{'ab' * 16}"


def ask(site, request=REQUEST, round=1, **fields):
    """Gives the site an assignment, and returns its decoded reply."""
    defaults = {"task": "train", "turn": 0, "stage": "", "state_id": "", "clip_norm": 0, "noise_multiplier": 0}
    assignment = SimpleNamespace(
        id=make_id(round), round=round, request=SimpleNamespace(digest="d"), **defaults | fields
    )
    payload = request if isinstance(request, bytes) else tree.encode(request)
    return tree.decode(site.answer(assignment, lambda: payload).reply)


def settle(site, round, start_ids=(), state_id="", open_ids=()):
    site.settle(SimpleNamespace(round=round, state_ids={"b": state_id}, open_assignment_ids=open_ids), start_ids)


def summarize(value: Any) -> Any:
    """A tree in which each tensor is its type, its shape and the start of its bytes' SHA-256."""
    if isinstance(value, np.ndarray):
        shape = ",".join(map(str, value.shape))
        return f"{value.dtype} [{shape}] {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    return {key: summarize(item) for key, item in value.items()} if isinstance(value, dict) else value
