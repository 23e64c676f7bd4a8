"""Covey's payloads: JSON whose leaves may be tensors, stored as safetensors."""

import json
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from .errors import CoveyError

FORMAT = "1"


def _escape(key: str) -> str:
    return "~__metadata__" if key == "__metadata__" else key.replace("~", "~0").replace("/", "~1")


def encode(tree: object) -> bytes:
    tensors: dict[str, np.ndarray] = {}

    def visit(value: object, keys: tuple[str, ...]) -> object:
        if isinstance(value, np.ndarray):
            path = "/".join(map(_escape, keys))
            tensors[path] = np.array(value, dtype=np.float32 if value.dtype.kind == "f" else np.int32, order="C")
            return {"$tensor": path}
        if isinstance(value, dict):
            return {key: visit(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, (*keys, str(index))) for index, item in enumerate(value)]
        return value

    skeleton = json.dumps(visit(tree, ()), allow_nan=False)
    return save(tensors, {"covey": FORMAT, "tree": skeleton})


def _read_skeleton(payload: bytes) -> str:
    header = json.loads(payload[8 : 8 + int.from_bytes(payload[:8], "little")])
    metadata = header.get("__metadata__", {})
    if metadata.get("covey") != FORMAT:
        raise CoveyError(f"A payload has format {metadata.get('covey')}, and this package reads {FORMAT}. Upgrade it.")
    return str(metadata["tree"])


def decode(payload: bytes) -> Any:
    skeleton = _read_skeleton(payload)
    tensors = load(payload)
    return json.loads(skeleton, object_hook=lambda item: tensors[item["$tensor"]] if "$tensor" in item else item)


def read_roles(payload: bytes, field: str) -> dict[str, str]:
    """The role of each tensor of a field, such as "trainable" or "statistic", in the order of the model."""
    placeholders = json.loads(_read_skeleton(payload))[field]
    return {name: placeholder.get("role", "trainable") for name, placeholder in placeholders.items()}
