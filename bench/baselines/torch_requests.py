"""What the PyTorch sides of the step benchmarks share: one JSON request on each line of standard input."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load, save_file

Tensors = dict[str, torch.Tensor]


def timed(step: Callable[[], object], count: int) -> float:
    started = time.perf_counter()
    for _ in range(count):
        step()
    return 1000 * (time.perf_counter() - started)


def serve(name: str, answer: Callable[[dict[str, Any], Tensors], tuple[float, Tensors]]) -> None:
    """Answers requests. Each names a file of input tensors, which is overwritten with the output tensors."""
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    print(json.dumps(name), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        with open(request["file"], "rb") as file:
            ms, tensors = answer(request, {key: value.clone() for key, value in load(file.read()).items()})
        save_file({key: value.detach().contiguous() for key, value in tensors.items()}, request["file"])
        print(ms, flush=True)
