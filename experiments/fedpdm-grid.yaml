title: FedPDM's two stages on optdigits, by skew and number of clients.
seeds: [11, 12, 13]
job:
  dataset: optdigits
  rounds: 10
  model: { name: split, extractor: { name: mlp, hidden: [64, 64] }, classifier: { name: mlp, hidden: [64, 64] } }
  data: { partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10 }
cells:
  4 clients, alpha 0.05: { data.partition.alpha: 0.05 }
  4 clients, alpha 0.3: {}
  4 clients, alpha 1: { data.partition.alpha: 1 }
  20 clients, alpha 0.05: { data.partition.alpha: 0.05, clients.count: 20 }
  20 clients, alpha 0.3: { clients.count: 20 }
  20 clients, alpha 1: { data.partition.alpha: 1, clients.count: 20 }
arms:
  fedpdm: { method: { name: fedpdm, correction: { steps: 150, lr: 0.002 }, distillation: { steps: 150, lr: 0.002 } } }
  fedpdm, plain averaging: { method: { name: fedpdm, correction: { steps: 0 }, distillation: { steps: 0 } } }
  fedcg: { method: { name: fedcg, align: 0.1, distillation: { steps: 200 } } }
  lg-fedavg: { method: lg-fedavg }
  local: { method: local }
