import numpy as np
import pytest
import torch
from covey_client import CoveyError, Evaluated, Trained, Unsupported
from covey_client.external import ExternalLearner

JOB = {"method": {"name": "fedavg"}, "model": {"name": "external"}, "privacy": {}}
SECURE_JOB = {**JOB, "model": {"name": "external", "metrics": ["f1", "auc"]}, "privacy": {"secureAggregation": {}}}
WEIGHTS = {"w": np.zeros(2, np.float32)}


def ask(learner, name, weights=WEIGHTS, job=JOB):
    return learner.answer(name, {"weights": weights}, 1, job, {})


def test_a_state_dict_travels_as_float32_and_int32_and_comes_back_in_its_own_types():
    state = {
        "half": torch.tensor([1.5], dtype=torch.float16),
        "brain": torch.tensor([2.5], dtype=torch.bfloat16),
        "double": torch.nn.Parameter(torch.tensor([0.25], dtype=torch.float64)),
        "count": torch.tensor(7),
        "mask": torch.tensor([True, False]),
        "byte": torch.tensor([200], dtype=torch.uint8),
    }
    learner = ExternalLearner(state, None, None)
    sent = ask(learner, "starting-weights")["values"]["weights"]
    assert [each.dtype.name for each in sent.values()] == ["float32"] * 3 + ["int32"] * 3
    restored = learner.restore(dict(sorted(sent.items())))
    assert list(restored) == list(state)
    assert [each.dtype.name for each in restored.values()] == "float16 float32 float64 int64 bool uint8".split()
    assert [each.tolist() for each in restored.values()] == [each.tolist() for each in state.values()]
    assert learner.restore({**sent, "byte": np.array([300], np.int32)})["byte"] == 255


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        (torch.tensor([2**40]), "over 32 bits"),
        (torch.tensor([1j]), "complex64"),
        (torch.eye(2).to_sparse(), "not a dense array"),
        ({"extra": "state"}, "object"),
        (np.array([-np.inf]), "NaN or infinity"),
    ],
)
def test_what_cannot_be_averaged_is_refused_by_name(values, problem):
    with pytest.raises(CoveyError, match=f'"odd".*{problem}'):
        ExternalLearner({"odd": values}, None, None)


def test_the_starting_weights_are_those_from_before_any_training():
    state = {"w": torch.zeros(2)}
    learner = ExternalLearner(state, None, None)
    state["w"] += 1
    assert ask(learner, "starting-weights")["values"]["weights"]["w"].tolist() == [0, 0]
    with pytest.raises(CoveyError, match="differential privacy"):
        ask(learner, "starting-weights", job={**JOB, "privacy": {"dp": {}}})


def test_training_in_place_in_half_precision_gives_the_change_from_the_servers_weights():
    def train(task):
        task.weights["w"] += 1
        return Trained(task.weights, rows=5)

    shared = {"w": np.array([0.1], np.float32)}
    reply = ask(ExternalLearner({"w": np.zeros(1, np.float16)}, train, None), "train", shared)
    assert reply["weight"] == 5
    assert shared["w"] + reply["values"]["delta"]["w"] == pytest.approx([float(np.float16(1.1))])


def test_fedprox_gives_its_mu_beside_the_config():
    seen = []
    job = {**JOB, "method": {"name": "fedprox", "mu": 0.5}, "model": {"name": "external", "config": {"lr": 2}}}
    ask(ExternalLearner(WEIGHTS, lambda task: seen.append(task.config) or Trained(WEIGHTS, 1), None), "train", job=job)
    assert seen == [{"lr": 2, "proximal_mu": 0.5}]


def test_the_metrics_of_training_go_with_the_scores_and_each_that_cannot_gets_a_warning():
    metrics = {"f1": torch.tensor(0.5), "note": "text", "nan": float("nan"), "epsilon": 1, "2nd": 1}
    learner = ExternalLearner(
        WEIGHTS, lambda _: Trained(WEIGHTS, 10, 2.0, {"accuracy": 0.25}), lambda _: Evaluated(4, 3.0, metrics)
    )
    ask(learner, "train")
    with pytest.warns(UserWarning) as caught:
        reply = ask(learner, "evaluate")
    assert [str(each.message).split('"')[1] for each in caught] == ["note", "nan", "epsilon", "2nd"]
    assert reply["values"]["metrics"] == {
        "trainLoss": {"mean": 2, "rows": 10},
        "trainAccuracy": {"mean": 0.25, "rows": 10},
        "loss": {"mean": 3, "rows": 4},
        "f1": {"mean": 0.5, "rows": 4},
    }


@pytest.mark.parametrize(
    ("result", "problem"),
    [
        (Evaluated(0.53, 100), "rows must be a whole number of examples, and it is 0.53"),
        (Evaluated({"f1": 1}, 0.5), "rows must be"),
        (Evaluated(-1), "rows must be"),
        (Evaluated(4, 0.5, 0.9), "metrics must be a dict"),
    ],
)
def test_a_result_with_its_fields_mixed_up_is_explained(result, problem):
    with pytest.raises(CoveyError, match=problem):
        ask(ExternalLearner(WEIGHTS, None, lambda _: result), "evaluate")


def test_a_secure_sum_has_exactly_the_declared_metrics():
    learner = ExternalLearner(WEIGHTS, None, lambda _: Evaluated(4, 3.0, {"auc": 0.5, "recall": 1}))
    with pytest.warns(UserWarning, match='"recall" is not sent: the job does not list it in model.metrics'):
        values = ask(learner, "evaluate", job=SECURE_JOB)["values"]
    assert list(values) == [f"{part}:{name}" for name in ("loss", "trainLoss", "f1", "auc") for part in ("sum", "rows")]
    assert list(values.values()) == [12, 4, 0, 0, 0, 0, 2, 4]


def test_a_job_with_a_built_in_model_is_declined():
    with pytest.raises(Unsupported, match='needs "model: external", and the job has "lenet"'):
        ExternalLearner(WEIGHTS, None, None).check({**JOB, "model": {"name": "lenet"}})
