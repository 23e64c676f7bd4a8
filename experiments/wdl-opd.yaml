title: On-policy distillation of a teacher that is right about 80% of the cipher's symbols, by learning rate.
seeds: [1, 2, 3]
metrics: [tokenProbability, divergence, divergenceMixture, entropy]
job:
  rounds: 60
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
cells:
  lr 0.0003: {}
  lr 0.001: { train.optimizer.lr: 0.001 }
  lr 0.003: { train.optimizer.lr: 0.003 }
  lr 0.01: { train.optimizer.lr: 0.01 }
arms:
  before: { method: wdl-opd, rounds: 1, train.optimizer.lr: 1e-12 }
  opd: { method: opd }
  wdl-opd: { method: wdl-opd }
  wdl-opd, frozen auxiliary: { method: { name: wdl-opd, auxiliary: frozen } }
