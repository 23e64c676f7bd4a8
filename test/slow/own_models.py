"""The user's side of own-models.test.ts. It works in the current folder, and prints JSON."""

import csv
import json
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnxruntime

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parents[1] / "fixtures" / "onnx"))


def prepare(*names):
    """Exports each module, and makes three classes of inputs for it."""
    from modules import examples
    from oracle import export

    random = np.random.default_rng(1)
    for name in names:
        with redirect_stdout(sys.stderr):
            # Only the dynamo exporter takes the U-Net's adaptive pooling.
            export(name, f"{name}.onnx", "advised" if name == "unet-classifier" else "legacy")
        sample = examples(name, 3)[0]
        y = random.integers(3, size=160)
        if sample.is_floating_point():
            centres = 2 * random.normal(size=sample.shape)
            x = (centres[y] + random.normal(size=(160, *sample.shape[1:])) / 2).astype(np.float32)
        else:
            x = 6 * y[:, None] + random.integers(7, size=(160, *sample.shape[1:]))
        if name == "bert":
            x = np.stack([x, x != 0], 1)
        np.savez(f"{name}.npz", x_train=x[:120], y_train=y[:120], x_test=x[120:], y_test=y[120:])
    return names


def predictions(labels, probabilities):
    pairs = zip(labels, probabilities, strict=True)
    return [{"label": str(label), "probability": float(max(row))} for label, row in pairs]


def run(model, feeds):
    return predictions(*onnxruntime.InferenceSession(model).run(["label", "probabilities"], feeds))


def arrays(name):
    import torch
    from modules import build
    from oracle import split
    from safetensors.torch import load_file

    x, module = np.load(f"{name}.npz")["x_test"], build(name)
    module.load_state_dict(load_file(f"{name}/model.safetensors"))
    chances = module.eval()(*split(name, torch.from_numpy(x)))[:, :3].softmax(1).detach().numpy()
    # Covey reads examples of two axes as images of one channel.
    exported = run(f"{name}/model.onnx", {"input": (x[:, None] if x.ndim == 3 else x).astype(np.float32)})
    return {"torch": predictions(chances.argmax(1), chances), "onnxruntime": exported}


def table(model, path):
    rows = list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))
    numbers = {name: np.array([row[name] or "nan" for row in rows], dtype=np.float32) for name in ("weight", "age")}
    return run(model, numbers | {name: np.array([row[name] for row in rows]) for name in ("town", "note")})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"prepare": prepare, "arrays": arrays, "table": table}[sys.argv[1]](*sys.argv[2:])))
