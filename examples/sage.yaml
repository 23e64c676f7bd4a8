# A model that thinks on after it has the answer learns to stop. A step ends in "|", and the thinking in ">".
# The first run pretrains the model. For the baseline: --set method=grpo
rounds: 20
method:
  name: sage
  sage: { separator: "|", close: ">", maxSteps: 8, maxStepTokens: 5 }
model:
  name: gpt
  layers: 2
  width: 64
  context: 52
  tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP|>" }
  pretrain: { generate: { name: cipher, thinking: true }, steps: 1000, batchSize: 32, lr: 0.002 }
data: { generate: { name: cipher, thinking: true, rows: 4000 } }
verifier: pattern
clients: { count: 2 }
sampling: { maxTokens: 45 }
evaluate: { every: 10, samples: 1 }
