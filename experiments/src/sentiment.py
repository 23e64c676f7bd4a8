"""Reads a JSON list of texts, and prints the share that a pretrained model finds positive."""

import json
import sys

from transformers import pipeline

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

verdicts = pipeline("text-classification", model=JUDGE)(json.load(sys.stdin), batch_size=32)
print(sum(verdict["label"] == "POSITIVE" for verdict in verdicts) / len(verdicts))
