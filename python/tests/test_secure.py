"""The site's half of a secure sum, against the TypeScript client's vectors."""

import numpy as np
import pyshamir
import pytest
from covey_client.errors import Refused
from covey_client.secure.client import SecAggClient
from covey_client.secure.masks import from_base64url
from covey_client.secure.messages import parse_message
from covey_client.secure.parameters import choose_parameters
from covey_client.secure.statistics import encode_statistics
from covey_client.storage import RoundStore
from covey_client.tree import encode
from support import RUN_ID, VECTORS, ask, open_site, summarize

(CLIENT,) = VECTORS["secureClient"]
STATES = CLIENT["states"]
MESSAGES = CLIENT["messages"]
SECURE = VECTORS["replies"][0]["job"]


def create_client(words=2):
    return SecAggClient("b", CLIENT["threats"], lambda _: np.array(CLIENT["held"], "<u4").view(f"<u{4 * words}"))


def to_request(message):
    return {name: value for name, value in message.items() if name != "stage"}


@pytest.mark.parametrize("vector", VECTORS["secureParameters"])
def test_parameters(vector):
    for size, expected in vector["bySize"].items():
        plan = choose_parameters(int(size), vector["threats"])
        assert (plan and plan._asdict()) == expected


@pytest.mark.parametrize("vector", VECTORS["statistics"])
def test_statistics(vector):
    held = encode_statistics(vector["description"], vector["task"], vector["request"])
    assert summarize(held.view("<i4")) == vector["held"]


@pytest.mark.parametrize(("label", "mean", "reason"), [("é" * 33, 0, "64 bytes"), ("x", 1e80, "float32")])
def test_statistics_that_do_not_fit_a_sum_are_refused(label, mean, reason):
    statistics = {"rows": 1, "labels": {"values": [(label, 1)]}, "columns": [{"numbers": 1, "mean": mean}]}
    with pytest.raises(Refused, match=reason):
        encode_statistics({"columns": ["a"], "statistics": statistics}, "statistics", {})


@pytest.mark.parametrize("vector", VECTORS["secureAnswers"])
def test_answers(vector):
    assert summarize(create_client(vector["words"]).build_answer(STATES[vector["stage"]])) == vector["answer"]


@pytest.mark.parametrize("vector", VECTORS["secureRefusals"])
def test_refusals(vector):
    with pytest.raises(Refused) as refusal:
        create_client().advance(STATES.get(vector["stage"]), vector["message"])
    assert str(refusal.value) == vector["reason"]


@pytest.mark.parametrize(("previous", "stage"), [("shares", "masked"), ("masked", "unmask")])
def test_transitions(previous, stage):
    state = create_client().advance(STATES[previous], MESSAGES[stage])
    assert set(state.pop("survivors", [])) == set(STATES[stage].get("survivors", []))
    assert state == {name: value for name, value in STATES[stage].items() if name != "survivors"}


@pytest.mark.parametrize("stage", MESSAGES)
def test_a_repeat_changes_nothing(stage):
    assert create_client().advance(STATES[stage], parse_message(stage, to_request(MESSAGES[stage]))) is STATES[stage]


def test_each_attempt_has_new_secrets():
    states = [create_client().advance(None, MESSAGES["keys"]) for _ in range(2)]
    assert len({secret for state in states for secret in state["secrets"].values()}) == 6


def test_a_threshold_of_shares_opens_each_secret_and_fewer_do_not():
    state = create_client().advance(STATES["keys"], MESSAGES["shares"])
    assert state["plan"] == STATES["shares"]["plan"]
    pairs = [from_base64url(pair) for pair in state["dealt"].values()][: state["plan"]["threshold"]]
    for name, part in [("seed", slice(33)), ("maskKey", slice(33, None))]:
        shares = [pair[part] for pair in pairs]
        assert pyshamir.combine(shares) == from_base64url(state["secrets"][name])
        assert pyshamir.combine(shares[1:]) != from_base64url(state["secrets"][name])


@pytest.mark.parametrize(("stage", "key"), [("shares", "channelKey"), ("masked", "maskKey")])
def test_a_key_of_low_order_is_refused(stage, key):
    neighbours = STATES[stage]["neighbours"]
    with pytest.raises(Refused, match="public key of a"):
        create_client().build_answer(
            STATES[stage] | {"neighbours": neighbours | {"a": neighbours["a"] | {key: "A" * 43}}}
        )


@pytest.mark.parametrize(
    ("stage", "change"),
    [
        ("keys", {"held": "../identity"}),
        ("keys", {"attempt": "ab"}),
        ("keys", {"threshold": 1}),
        ("shares", {"cohort": 4.5}),
        ("shares", {"neighbours": {"a": {"maskKey": "short", "channelKey": "A" * 43}}}),
        ("masked", {"boxes": {"a": "short"}}),
        ("unmask", {"survivors": ["a b"]}),
    ],
)
def test_a_malformed_message_is_refused(stage, change):
    with pytest.raises(Refused):
        parse_message(stage, to_request(MESSAGES[stage]) | change)


def test_a_site_that_has_restarted_repeats_its_answer_and_opens_no_other_sum(tmp_path):
    RoundStore(tmp_path, RUN_ID).write("1-0.sum", encode(STATES["masked"]))
    request = to_request(MESSAGES["unmask"])
    first = ask(open_site(tmp_path, SECURE), request, stage="unmask")
    assert ask(open_site(tmp_path, SECURE), request, stage="unmask") == first
    with pytest.raises(Refused, match="already helped"):
        ask(open_site(tmp_path, SECURE), request | {"survivors": [*request["survivors"], "e"]}, stage="unmask")
