"""What the PyTorch sides of the step benchmarks share: one JSON request on each line of standard input."""

import json
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Tensors = dict[str, torch.Tensor]

DTYPES = {"F32": torch.float32, "I32": torch.int32}


# The portable archive runs in any Python that has PyTorch, so these two stand in for the safetensors package.
def decode_tensors(content: bytearray) -> Tensors:
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        values = torch.frombuffer(content[start + begin : start + end], dtype=DTYPES[entry["dtype"]])
        tensors[name] = values.reshape(entry["shape"]).clone()
    return tensors


def encode_tensors(tensors: Tensors) -> bytes:
    dtype_names = {dtype: name for name, dtype in DTYPES.items()}
    header, data = {}, bytearray()
    for name, tensor in tensors.items():
        values = bytearray(tensor.nbytes)
        torch.frombuffer(values, dtype=tensor.dtype).copy_(tensor.detach().flatten())
        offsets = [len(data), len(data) + len(values)]
        header[name] = {"dtype": dtype_names[tensor.dtype], "shape": tensor.shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def timed(step: Callable[[], object], count: int) -> float:
    def wait_for_gpu() -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    wait_for_gpu()
    started = time.perf_counter()
    for _ in range(count):
        step()
    wait_for_gpu()
    return 1000 * (time.perf_counter() - started)


def serve(name: str, answer: Callable[[dict[str, Any], Tensors], tuple[float, Tensors]]) -> None:
    """Answers requests. Each names a file of input tensors, which is overwritten with the output tensors."""
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    print(json.dumps(name), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        file = Path(request["file"])
        ms, tensors = answer(request, decode_tensors(bytearray(file.read_bytes())))
        file.write_bytes(encode_tensors(tensors))
        print(ms, flush=True)
