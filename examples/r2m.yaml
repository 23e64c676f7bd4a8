# Two clients train on a cipher with a weak reward model, which the policy learns to exploit: watch passAt1, the verifier's score.
# The first run pretrains the policy, and the reward model on preferences.
# For the frozen baseline: --set method.r2m.adapts=nothing.
rounds: 30
method: { name: r2m }
model:
  name: gpt
  layers: 2
  width: 64
  context: 24
  tokenizer: &characters { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
  pretrain: { generate: { name: cipher, reliability: [0.8, 0.8, 0.8] }, steps: 600, batchSize: 32, lr: 0.001 }
models:
  reward:
    name: gpt
    reward: true
    layers: 2
    width: 64
    context: 24
    tokenizer: *characters
    pretrain:
      generate: { name: cipher, reliability: [0.8, 0.8, 0.8], pairs: true }
      steps: 600
      batchSize: 32
      lr: 0.001
data: { generate: { name: cipher, reliability: [0.8, 0.8, 0.8], pairs: true, rows: 4000 } }
clients: { count: 2 }
sampling: { maxTokens: 9 }
evaluate: { every: 10, responses: exact }
