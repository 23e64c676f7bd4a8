"""The folder in which a Python baseline finds its inputs and leaves its results. See bench/framework-runs.ts."""

import json
import os
import time
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save_file

Arrays = dict[str, Any]

FOLDER = Path(os.environ["COVEY_WORK_FOLDER"])
RESULT = FOLDER / "result.safetensors"
SETTINGS: dict[str, Any] = json.loads((FOLDER / "settings.json").read_text())


def read(name: str) -> Arrays:
    return dict(load_file(FOLDER / f"{name}.safetensors"))


def end_round(metrics: dict[str, float]) -> None:
    with open(FOLDER / "rounds.jsonl", "a") as file:
        file.write(json.dumps({"atMs": 1000 * time.time(), "metrics": metrics}) + "\n")


def write_result(model: Arrays) -> None:
    save_file(model, FOLDER / "result.tmp")
    (FOLDER / "result.tmp").rename(RESULT)
