title: Tuning FedPDM's two stages and FedCG's distillation at harsh skew, on validation rows of optdigits.
seeds: [101, 102]
job:
  dataset: optdigits
  rounds: 10
  model: { name: split, extractor: { name: mlp, hidden: [64, 64] }, classifier: { name: mlp, hidden: [64, 64] } }
  data: { partition: { name: dirichlet, alpha: 0.05 } }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10, on: validation }
cells:
  4 clients: { clients.count: 4 }
  20 clients: { clients.count: 20 }
arms:
  fedpdm, plain averaging: { method: { name: fedpdm, correction: { steps: 0 }, distillation: { steps: 0 } } }
  fedpdm, 50 steps at 0.0003: { method: fedpdm }
  fedpdm, 150 steps at 0.002:
    method: { name: fedpdm, correction: { steps: 150, lr: 0.002 }, distillation: { steps: 150, lr: 0.002 } }
  fedcg, 200 steps at 0.0003: { method: { name: fedcg, align: 0.1, distillation: { steps: 200 } } }
  fedcg, 600 steps at 0.002: { method: { name: fedcg, align: 0.1, distillation: { steps: 600, lr: 0.002 } } }
