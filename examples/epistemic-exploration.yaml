# Two clients learn a cipher whose prompts are easy, middling or hard, and each chooses which kind to practise.
# The first run pretrains the model. For the baseline: --set method=grpo
rounds: 20
method: epistemic-exploration
model:
  name: gpt
  layers: 2
  width: 64
  context: 24
  tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
  pretrain: { generate: { name: cipher, reliability: [0.97, 0.6, 0.2] }, steps: 700, batchSize: 64, lr: 0.001 }
data: { generate: { name: cipher, rows: 4000 } }
clients: { count: 2 }
train: { optimizer: { lr: 0.001 } }
sampling: { maxTokens: 9 }
evaluate: { every: 10, responses: exact }
