# Two clients distil a teacher that is right about 80% of a cipher's symbols into an anchor that starts at 60%, beside a
# weaker auxiliary. The first run pretrains all three. For the baseline: --set method=opd
rounds: 60
method: wdl-opd
train: { optimizer: { lr: 0.001 } }
model:
  name: gpt
  layers: 2
  width: 64
  context: 24
  tokenizer: &characters { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
  pretrain: { generate: { name: cipher, reliability: [0.6, 0.6, 0.6] }, steps: 600, batchSize: 32, lr: 0.001 }
models:
  teacher:
    name: gpt
    layers: 2
    width: 96
    context: 24
    tokenizer: *characters
    pretrain: { generate: { name: cipher, reliability: [0.8, 0.8, 0.8] }, steps: 600, batchSize: 32, lr: 0.001 }
  auxiliary:
    name: gpt
    layers: 2
    width: 64
    context: 24
    tokenizer: *characters
    pretrain: { generate: { name: cipher, reliability: [0.3, 0.3, 0.3] }, steps: 600, batchSize: 32, lr: 0.001 }
data: { generate: { name: cipher, rows: 4000 } }
clients: { count: 2 }
sampling: { maxTokens: 9 }
evaluate: { every: 10, responses: exact }
