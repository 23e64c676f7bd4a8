"""Reads a JSON list of texts, and prints for each the spans, in code points, that a model takes for names."""

import json
import sys

import torch
from transformers import pipeline

torch.set_num_threads(1)
find = pipeline("token-classification", model="dslim/bert-base-NER", aggregation_strategy="first", stride=32)
found = find(json.load(sys.stdin), batch_size=16)
print(json.dumps([[[int(each["start"]), int(each["end"])] for each in spans] for spans in found]))
