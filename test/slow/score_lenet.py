"""Prints the Fashion-MNIST test accuracy of a Covey model file, loaded into a plain nn.Module.

Usage: score_lenet.py MODEL_FILE DATA_FOLDER
"""

import gzip
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import max_pool2d, relu


class LeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)
        self.fc1, self.fc2, self.fc3 = nn.Linear(256, 120), nn.Linear(120, 84), nn.Linear(84, 10)

    def forward(self, x):
        x = max_pool2d(relu(self.conv1(x)), 2)
        x = max_pool2d(relu(self.conv2(x)), 2)
        return self.fc3(relu(self.fc2(relu(self.fc1(x.flatten(1))))))


def read(name, header):
    content = gzip.decompress((Path(sys.argv[2]) / name).read_bytes())
    return torch.frombuffer(bytearray(content[header:]), dtype=torch.uint8)


model = LeNet()
model.load_state_dict(load_file(sys.argv[1]))
images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / 255
with torch.no_grad():
    print((model(images).argmax(1) == read("t10k-labels-idx1-ubyte.gz", 8)).double().mean().item())
