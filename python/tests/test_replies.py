"""What leaves a site under each kind of privacy and compression."""

import json

import numpy as np
import pytest
from covey_client import CoveyError, Score, Trained, Unsupported, tree
from covey_client.errors import Refused
from covey_client.external import ExternalLearner
from covey_client.storage import RoundStore, lock_folder
from support import RUN_ID, VECTORS, ask, double, make_id, open_site, settle, summarize

SECURE, _, PRIVATE, *_ = (vector["job"] for vector in VECTORS["replies"])
COMPRESSED = {"compression": {"name": "int8", "feedback": True}}
EXTERNAL = {"model": {"name": "external"}}


def with_secure(**options):
    return {"privacy": {"secureAggregation": SECURE["privacy"]["secureAggregation"] | options}}


@pytest.mark.parametrize("vector", VECTORS["replies"])
def test_replies_are_those_of_the_typescript_client(tmp_path, vector):
    for round, (clip_norm, expected) in enumerate(zip((2, 50), vector["rounds"], strict=True), start=1):
        # A new site each round, so that error feedback has to come from the state folder.
        site = open_site(tmp_path, vector["job"])
        sent = {"reply": ask(site, round=round, clip_norm=clip_norm, state_id=make_id(1) if round == 2 else "")}
        if held := RoundStore(tmp_path, RUN_ID).read(f"{make_id(round)}.held"):
            sent["held"] = tree.decode(held)["words"]
        assert summarize(sent) == expected


def test_a_private_update_is_within_the_jobs_norm_whatever_the_server_asks(tmp_path):
    reply = ask(open_site(tmp_path, PRIVATE), clip_norm=1000)
    norm = np.linalg.norm(np.concatenate([each.ravel() for each in reply["values"]["delta"].values()]).astype(float))
    assert 0.499 < norm <= 0.5
    assert list(reply["values"]) == ["delta"]
    assert "bn.count" not in reply["values"]["delta"]
    assert reply["weight"] == 1


def test_statistics_are_not_sent_in_the_clear_under_privacy(tmp_path):
    assert "statistics" in json.loads(open_site(tmp_path, {}).describe())
    assert json.loads(open_site(tmp_path, SECURE).describe()) == {"kind": "table", "columns": ["a"]}
    assert open_site(tmp_path, PRIVATE).describe() == ""


@pytest.mark.parametrize("job", [SECURE, COMPRESSED])
def test_a_site_that_restarts_does_not_train_twice_for_one_assignment(tmp_path, job):
    first = ask(open_site(tmp_path, job))
    assert summarize(ask(open_site(tmp_path, job, train=None))) == summarize(first)


def test_a_settlement_deletes_all_but_the_named_residuals_and_open_assignments(tmp_path):
    site = open_site(tmp_path, COMPRESSED)
    for round in (1, 2, 3, 4):
        ask(site, round=round)
    settle(site, 3, state_id=make_id(3), open_ids=[make_id(2)])
    files = sorted((path.name[0], path.suffix) for path in (tmp_path / "runs" / RUN_ID).iterdir())
    assert files == [("2", ".reply"), ("2", ".residuals"), ("3", ".residuals"), ("4", ".reply"), ("4", ".residuals")]


def test_lost_residuals_get_a_warning_and_damaged_ones_an_error(tmp_path, caplog):
    site = open_site(tmp_path, COMPRESSED)
    ask(site, round=2, state_id=make_id(1))
    assert "has lost" in caplog.text
    path = tmp_path / "runs" / RUN_ID / f"{make_id(2)}.residuals"
    assert path.stat().st_mode & 0o077 == 0
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(CoveyError, match="residuals is damaged"):
        ask(site, round=3, state_id=make_id(2))


@pytest.mark.parametrize("name", ["fp16", "int8", "top-k"])
@pytest.mark.parametrize("weights", [{"w": np.zeros(5, np.float32)}, {"count": np.array(1, np.int32)}])
def test_an_update_with_nothing_to_compress_is_sent(tmp_path, name, weights):
    site = open_site(tmp_path, {"compression": {"name": name, "feedback": True, "share": 0.3}})
    assert not ask(site, {"weights": weights})["values"]["delta"]["packed"]["words"].any()


@pytest.mark.parametrize("job", [SECURE, PRIVATE, COMPRESSED])
@pytest.mark.parametrize(
    ("change", "reason"),
    [({"rows": 0}, "weight"), ({"loss": np.nan}, '"loss"'), ({"weights": {"w": np.array([np.inf])}}, '"delta/w"')],
)
def test_a_reply_is_checked_before_it_is_changed(tmp_path, job, change, reason):
    site = open_site(
        tmp_path, job, train=lambda task: Trained(**{"weights": task.weights, "rows": 1, "loss": 0} | change)
    )
    with pytest.raises(Refused, match=reason):
        ask(site, {"weights": {"w": np.ones(1)}})


def test_a_secure_sum_refuses_what_the_server_could_not_check(tmp_path):
    with pytest.raises(Refused, match="maxWeight"):
        ask(open_site(tmp_path, with_secure(maxWeight=47)))
    site = open_site(tmp_path, SECURE, evaluate=lambda task: Score(accuracy=85, loss=0.1, rows=4))
    site.accept_schema({"classes": ["no", "yes"]})
    with pytest.raises(Refused, match="accuracy"):
        ask(site, task="evaluate")


@pytest.mark.parametrize(
    ("job", "assignment", "error"),
    [
        (PRIVATE, {"task": "evaluate"}, Unsupported),
        (PRIVATE, {"round": 5}, Refused),
        (PRIVATE, {"stage": "keys"}, Refused),
        ({"method": {"name": "evaluate"}}, {"task": "train"}, Unsupported),
        (SECURE, {"task": "starting-weights"}, Unsupported),
        (SECURE, {"task": "statistics", "turn": 0}, Refused),
        ({}, {"task": "statistics", "turn": 2**32 - 1}, Refused),
        ({"privacy": SECURE["privacy"] | PRIVATE["privacy"]}, {"task": "statistics", "turn": 2**32 - 1}, Refused),
    ],
)
def test_a_site_answers_only_what_the_job_has(tmp_path, job, assignment, error):
    with pytest.raises(error):
        ask(open_site(tmp_path, job, train=None), **assignment)


def test_starting_weights_leave_as_they_are_unless_privacy_forbids_it(tmp_path):
    def ask_for_weights(job, policy=None):
        learner = ExternalLearner({"w": np.ones(2)}, double, None)
        return ask(open_site(tmp_path, EXTERNAL | job, policy, learner=learner), {}, task="starting-weights")

    assert ask_for_weights(SECURE)["values"]["weights"]["w"].tolist() == [1, 1]
    with pytest.raises(CoveyError, match='does not cover "starting-weights"'):
        ask_for_weights(SECURE, {"requireSecureAggregation": True})
    with pytest.raises(Unsupported):
        ask_for_weights(PRIVATE)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"privacy": {"dp": {"unit": "record"}}}, "DP-SGD"),
        ({"privacy": {"shuffling": {}}}, "privacy.shuffling"),
        ({"compression": {"name": "int4"}}, "compression.name = int4"),
        (with_secure(verified=True), "secureAggregation.verified"),
        (with_secure(dropout=0.5), "dropout = 0.5"),
        (with_secure(dropout=0.4, collusion=0.4) | {"clients": {"count": 5}}, "gives away"),
        (with_secure(dropout=0.45, collusion=0.45) | {"clients": {"count": 1000}}, "no number of neighbours"),
        (with_secure(range=1e12), "overflow"),
        (SECURE | {"clients": {"count": 2}}, "at least 3"),
        (SECURE | COMPRESSED, "cannot be compressed"),
        (SECURE | {"method": {"name": "fedbuff"}}, "buffered"),
        (PRIVATE | {"aggregation": {"name": "median"}}, "median"),
        ({"privacy": SECURE["privacy"] | PRIVATE["privacy"], "clients": {"count": 9, "perRound": 4}}, "at least 30"),
    ],
)
def test_a_job_whose_privacy_the_site_cannot_honour_is_refused_by_name(tmp_path, job, reason):
    with pytest.raises(Unsupported, match=reason):
        open_site(tmp_path, job)


def test_a_site_checks_the_labels_that_it_kept_from_the_server(tmp_path):
    site = open_site(tmp_path, PRIVATE)
    site.accept_schema({"classes": ["maybe", "no.", "yes"]})
    with pytest.raises(CoveyError, match='"yes" is not among'):
        site.accept_schema({"classes": ["maybe", "no"]})


def test_two_sites_cannot_share_a_state_folder(tmp_path):
    with lock_folder(tmp_path), pytest.raises(CoveyError, match="Another client is using"), lock_folder(tmp_path):
        pass
    with lock_folder(tmp_path):
        pass
