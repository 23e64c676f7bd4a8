# Three clients hold the easy, the middling and the hard prompts of a cipher. The first run pretrains the model.
# For the baseline: --set method=grpo
rounds: 40
method: ha-dw
model:
  name: gpt
  layers: 2
  width: 64
  context: 24
  tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
  pretrain: { generate: { name: cipher, reliability: [0.97, 0.6, 0.2] }, steps: 700, batchSize: 64, lr: 0.001 }
data: { generate: { name: cipher, rows: 4000 }, partition: { name: column, column: set } }
clients: { count: 3 }
train: { optimizer: { lr: 0.001 } }
sampling: { maxTokens: 9 }
evaluate: { every: 10, responses: exact }
