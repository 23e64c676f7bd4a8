"""Reads a JSON list of texts, and prints the fraction that a pretrained model finds positive."""

import json
import sys

from transformers import pipeline

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

predictions = pipeline("text-classification", model=MODEL)(json.load(sys.stdin), batch_size=32)
print(sum(prediction["label"] == "POSITIVE" for prediction in predictions) / len(predictions))
