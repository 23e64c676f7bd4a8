"""Holds this package to the vectors in protos/, which Covey's own tests read too."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from covey_client import CoveyError, Data, Unsupported, invitation, scaled, tree
from covey_client.channel import fingerprint
from covey_client.identity import Identity
from covey_client.tasks import Task, Trained, answer, check_supported
from cryptography import x509

VECTORS = json.loads((Path(__file__).parents[2] / "protos" / "vectors.json").read_text())


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": str(value.dtype), "shape": list(value.shape), "data": value.ravel().tolist()}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("vector", VECTORS["trees"])
def test_trees(vector):
    decoded = tree.decode(bytes.fromhex(vector["fromTypeScript"]))
    assert plain(decoded) == vector["tree"]
    # The order of a header's keys is not fixed, so it is the content that is compared.
    ours, recorded = tree.encode(decoded), bytes.fromhex(vector["fromPython"])
    assert header(ours) == header(recorded)
    assert plain(tree.decode(ours)) == vector["tree"]


def header(payload: bytes) -> Any:
    return json.loads(payload[8 : 8 + int.from_bytes(payload[:8], "little")])


@pytest.mark.parametrize("vector", VECTORS["invitations"])
def test_invitations(vector):
    if "audience" not in vector:
        with pytest.raises(CoveyError):
            invitation.parse(vector["text"])
        return
    parsed = invitation.parse(vector["text"])
    assert [parsed.address, parsed.trust, parsed.token, parsed.audience] == [
        vector[key] for key in ("address", "trust", "token", "audience")
    ]
    assert not parsed.token or parsed.token not in repr(parsed)


def test_signing_in():
    vector = VECTORS["signIn"]
    assert Identity(vector["seed"]).sign(vector["audience"], vector["challenge"]) == (
        vector["publicKey"],
        vector["signature"],
    )


def test_fingerprint():
    vector = VECTORS["certificate"]
    assert fingerprint(x509.load_pem_x509_certificate(vector["pem"].encode())) == vector["fingerprint"]


def test_a_key_is_made_once_and_is_private(tmp_path):
    assert Identity.load(tmp_path / "state") == Identity.load(tmp_path / "state")
    assert (tmp_path / "state" / "identity.json").stat().st_mode & 0o077 == 0


JOB = {
    "method": {"name": "fedavg"},
    "privacy": {},
    "compression": {"name": "none"},
    "data": {"task": "classification"},
    "model": {"name": "lenet"},
    "train": {},
}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"method": {"name": "scaffold"}}, "scaffold"),
        ({"method": {"name": "fedavg", "explore": {}}}, "exploration"),
        ({"data": {"task": "regression"}}, "regression"),
        ({"data": {"task": "multilabel"}}, "several labels"),
        ({"data": {"task": "segmentation"}}, "segmentation"),
        ({"data": {"task": "auto", "labelColumns": ["a", "b"]}}, "several labels"),
        ({"data": {"task": "auto", "labelSeparator": "|"}}, "several labels"),
        ({"data": {"task": "auto", "masks": {}}}, "segmentation"),
        ({"data": {"task": "survival"}}, 'the task "survival"'),
        ({"data": {"task": "auto", "window": {}}}, "time series"),
        ({"data": {"task": "auto", "validationFraction": 0.1}}, "validation rows"),
        ({"train": {"freeze": ["fc1"]}}, "frozen tensors"),
        ({"model": {"name": "gpt"}}, "language models"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(change, named):
    check_supported(JOB)
    with pytest.raises(Unsupported, match=named):
        check_supported({**JOB, **change})


def test_weights_that_were_trained_in_place_give_their_change():
    def train(task):
        task.weights["w"] += 2
        return Trained({**task.weights, "count": np.int64(8)}, rows=5, loss=0.5)

    task = Task(1, {"w": np.ones(2, np.float32), "count": np.array(3, np.int32)}, JOB, {})
    delta = plain(tree.decode(tree.encode(answer("train", task, train, None))))["values"]["delta"]
    assert delta == {
        "w": {"dtype": "float32", "shape": [2], "data": [2, 2]},
        "count": {"dtype": "int32", "shape": [], "data": [5]},
    }
    with pytest.raises(CoveyError, match="differ in these tensors: count"):
        answer("train", task, lambda task: Trained({"w": task.weights["w"]}, 5, 0.5), None)


def test_a_table_is_described_by_its_columns():
    assert Data.table(["a"], [[1], [3], [np.nan]], np.array([7.0, 2.0, 7.0])).description == {
        "kind": "table",
        "columns": ["a"],
        "statistics": {
            "rows": 3,
            "labels": {"strings": 3, "values": [("2", 1), ("7", 2)]},
            "columns": [{"numbers": 2, "mean": 2, "deviation": 1}],
        },
    }


def test_a_table_is_scaled_in_the_order_of_the_schema():
    columns = [
        {"name": "B", "type": "number", "mean": 10, "deviation": 2, "flagged": True},
        {"name": "a", "type": "number", "mean": 0, "deviation": 1, "flagged": False},
    ]
    assert scaled({"columns": columns}, ["a", "b"], [[1, 14], [3, np.nan]]).tolist() == [[2, 0, 1], [0, 1, 3]]
