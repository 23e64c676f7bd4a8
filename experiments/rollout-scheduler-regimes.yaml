title: Where might the rollout scheduler matter? The job of rollout-scheduler.yaml, further from its ceiling.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1]
starts:
  warm:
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
job:
  model: { name: pretrained, from: $warm, lora: false }
  data.generate: { name: cipher, rows: 4000 }
  sampling.maxTokens: 9
  rounds: 20
  method: gspo
  clients.count: 1
  train.optimizer.lr: 0.001
  evaluate: { every: 20, responses: exact }
cells:
  slow: { train.optimizer.lr: 0.0001 }
  rare successes: { data.generate.sets: [2], train.optimizer.lr: 0.0003 }
arms:
  fresh only: {}
  by chance: { method.scheduler.rule: random }
  by advantage: { method.scheduler.rule: advantage }
  learned: { method.scheduler.rule: learned }
  learned, 2 rounds: { method.scheduler.rounds: 2 }
  learned, 8 rounds: { method.scheduler.rounds: 8 }
  learned, no exploration: { method.scheduler.explore: 0 }
