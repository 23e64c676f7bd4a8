"""Prints a reward model's score for some tokens. Arguments: the tokens as JSON, the model, and any adapter."""

import json
import sys

import torch
from peft import PeftModel
from transformers import AutoModelForSequenceClassification

model = AutoModelForSequenceClassification.from_pretrained(sys.argv[2], num_labels=1)
if len(sys.argv) > 3:
    model = PeftModel.from_pretrained(model, sys.argv[3])
print(model.eval()(input_ids=torch.tensor([json.loads(sys.argv[1])])).logits.item())
