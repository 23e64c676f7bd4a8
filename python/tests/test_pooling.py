from typing import Any

import numpy as np
import pytest
from covey_client import CoveyError, Score, Task, Trained
from covey_client.tasks import answer

JOB = {"evaluate": {}, "privacy": {}, "data": {"minCount": 5}}


def reply_to(name: str, score: Score) -> dict[str, Any]:
    task = Task(1, {}, JOB, {"classes": ["no", "yes"]})
    values: dict[str, Any] = answer(name, task, lambda _: Trained({}, 1, 0), lambda _: score)["values"]
    return values


def score_rows(rows: int) -> Score:
    return Score.from_logits(np.tile([0.0, 1.0], (rows, 1)), np.arange(rows) % 2)


def test_a_site_with_few_rows_sends_counts_and_no_scores() -> None:
    few, enough = (reply_to("evaluate-pooled", score_rows(rows)) for rows in (4, 5))
    assert few["confusion"]["values"].tolist() == [2, 2]
    assert set(enough) - set(few) == {
        "negativeScores",
        "positiveScores",
        "calibrationRows",
        "calibrationHits",
        "calibrationProbabilities",
        "brierSum",
    }


def test_an_older_server_gets_only_the_fields_that_it_knows() -> None:
    assert set(reply_to("evaluate", score_rows(8))) == {"accuracy", "squared", "loss", "examples", "scored"}


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        ([0.0, 1.0], [0, 1], "The logits have the shape"),
        ([[0.0, 1.0]], [2], "index, from 0 to 1"),
        ([[0.0, 1.0]], ["yes"], "index, from 0 to 1"),
        ([[0.0, 1.0, 2.0]], [0], "3 columns, for 2 classes"),
    ],
)
def test_logits_and_labels_must_fit(logits: object, labels: object, message: str) -> None:
    with pytest.raises(CoveyError, match=message):
        reply_to("evaluate-pooled", Score.from_logits(logits, labels))
