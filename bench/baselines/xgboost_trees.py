"""XGBoost on the rows of all the clients together, and the parts that flower_trees.py shares with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xgboost
from work_folder import SETTINGS, read, write_result

PARAMETERS = {**SETTINGS["xgboost"], "eta": SETTINGS["eta"], "objective": "binary:logistic", "tree_method": "hist"}


def load_rows(names: Iterable[str]) -> Any:
    parts = [read(name) for name in names]
    features = np.concatenate([part["columns"].T for part in parts])
    labels = np.concatenate([part["labels"] for part in parts])
    return xgboost.DMatrix(features, labels, feature_types=SETTINGS["types"], enable_categorical=True)


def write_test_margins(booster: Any) -> None:
    write_result({"margins": booster.predict(load_rows(["test"]), output_margin=True)})


if __name__ == "__main__":
    pooled = load_rows(f"client-{number + 1}" for number in range(SETTINGS["clients"]))
    write_test_margins(xgboost.train(PARAMETERS, pooled, SETTINGS["rounds"]))
