"""A site's policy, accountant and ledger, against the TypeScript client's vectors."""

import json

import pytest
from covey_client import CoveyError, Data, JobDeclined
from covey_client.policy import Policy
from covey_client.privacy.accountant import compute_epsilon
from covey_client.privacy.ledger import read_entries, write_entries
from covey_client.tasks import BuiltInLearner
from support import RUN_ID, TABLE, VECTORS, ask, open_site, settle

(LEDGER_FILE,) = VECTORS["ledgerFile"]


def find_reason(work):
    try:
        work()
    except JobDeclined as declined:
        return declined.reason
    return None


@pytest.mark.parametrize("vector", VECTORS["policies"])
def test_policies(tmp_path, vector):
    assert find_reason(lambda: open_site(tmp_path, vector["job"], vector["policy"])) == vector["reason"]


def test_forbidden_kinds_are_those_that_would_leave(tmp_path):
    private = VECTORS["ledgers"][0]["job"]
    assert (
        find_reason(lambda: open_site(tmp_path, {}, {"forbid": ["number"]})) == 'it forbids number, which "train" sends'
    )
    assert find_reason(lambda: open_site(tmp_path, private, {"forbid": ["number"]})) is None
    assert find_reason(lambda: open_site(tmp_path, private, {"forbid": ["tensors"]})) is not None
    assert find_reason(lambda: open_site(tmp_path, {"method": {"name": "stats"}}, {"forbid": ["tensors"]})) is None


def test_the_rule_on_columns_covers_the_sites_own_data(tmp_path):
    with pytest.raises(CoveyError, match='does not allow the column "a"'):
        Policy({"columns": ["b"]}).check_data(TABLE.description)
    learner = BuiltInLearner(Data.images((1, 2, 2), [0]), None, None)
    with pytest.raises(JobDeclined, match="does not train on a table"):
        open_site(tmp_path, {}, {"columns": ["a"]}, learner=learner)


def test_a_policy_file_is_yaml_as_covey_reads_it(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("\ufeffcolumns: [no, on]\nanonymize: true\nbudget: { epsilon: 8, delta: 1e-6 }\n")
    with pytest.warns(UserWarning, match="sends no text"):
        assert Policy(path).budget == {"epsilon": 8, "delta": 1e-6}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "a set of keys"),
        (b"[fedavg]", "a set of keys"),
        (b"methods: [a", "not valid YAML"),
        (b"\xff\x00\x80", "not valid YAML"),
        (b"forbid: [text]\nforbid: []", "duplicate key"),
        (b"methods:", "methods must be"),
        (b"methods: fedavg", "methods must be"),
        (b"forbid: [tensor]", "forbid must be"),
        (b"requireSecureAgregation: true", "not a key"),
        (b"budget: {delta: 0.1}", "with an epsilon"),
        (b"budget: {epsilon: .nan}", "budget.epsilon must be"),
        (b"budget: {epsilon: 1, unit: record}", "DP-SGD"),
    ],
)
def test_a_policy_that_is_not_understood_is_an_error(tmp_path, content, message):
    path = tmp_path / "policy.yaml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(CoveyError, match=message) as error:
        Policy(path)
    assert "policy.yaml" in str(error.value)


@pytest.mark.parametrize("vector", VECTORS["epsilons"])
def test_epsilons(vector):
    epsilon = compute_epsilon(vector["q"], vector["noiseMultiplier"], vector["count"], vector["delta"])
    assert epsilon == pytest.approx(vector["epsilon"], rel=1e-8)


def test_the_ledger_is_the_file_that_the_typescript_client_keeps(tmp_path):
    path = tmp_path / "privacy-spent.json"
    path.write_text(LEDGER_FILE)
    write_entries(path, read_entries(path))
    assert path.read_text() == LEDGER_FILE
    for damaged in (LEDGER_FILE.replace('"epsilon":2', '"epsilon":1'), LEDGER_FILE.replace(":3,", ":4,", 1), "", "[]"):
        path.write_text(damaged)
        with pytest.raises(CoveyError, match="is damaged"):
            read_entries(path)


@pytest.mark.parametrize("vector", VECTORS["ledgers"])
def test_ledgers(tmp_path, vector):
    path = tmp_path / "privacy-spent.json"
    path.write_text(LEDGER_FILE)

    def play():
        site = open_site(tmp_path, vector["job"], vector["policy"])
        for event in vector["events"]:
            if "settlement" in event:
                settle(site, event["settlement"]["round"], event["settlement"]["startIds"])
            else:
                ask(site, round=event["reply"]["round"], noise_multiplier=event["reply"]["noiseMultiplier"])

    assert find_reason(play) == vector["reason"]
    runs = json.loads(path.read_text(), parse_float=lambda text: pytest.approx(float(text), rel=1e-8))["runs"]
    assert runs.get(RUN_ID) == vector["entry"]
