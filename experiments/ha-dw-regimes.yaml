title: Where might HA-DW matter? The job of ha-dw.yaml, further from its ceiling.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, passAt1.0, passAt1.1, passAt1.2]
starts:
  warm: &warm
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 24
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
    data.generate: { name: cipher, reliability: [0.97, 0.6, 0.2], rows: 45000 }
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  weak:
    <<: *warm
    data.generate: { name: cipher, reliability: [0.97, 0.3, 0.1], rows: 45000 }
job:
  model: { name: pretrained, from: $warm, lora: false }
  data.generate: { name: cipher, rows: 4000 }
  sampling.maxTokens: 9
  rounds: 20
  method: { name: grpo, prompts: 3 }
  data.partition: { name: column, column: set }
  clients.count: 3
  train: { batchSize: 8, optimizer: { lr: 0.001 } }
  evaluate: { every: 20, on: own, responses: exact }
cells:
  groups of 4: { method: { name: grpo, prompts: 6, groupSize: 4 } }
  rare successes: { model.from: $weak }
  slow: { train.optimizer.lr: 0.0001 }
  plain gradients: { train: { batchSize: 8, clipNorm: 1000, optimizer: { name: sgd, lr: 0.02, momentum: 0 } } }
arms:
  grpo: {}
  ha-dw: { method.haDw: true }
  ha-dw, lambda 1: { method.haDw: { lambda: 1 } }
  every advantage times 1.3: { method.haDw: { reweighs: false } }
