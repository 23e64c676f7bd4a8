title: FedPDM's two stages on Fashion-MNIST, by skew and number of clients.
seeds: [11, 12, 13]
job:
  dataset: fashion-mnist
  rounds: 10
  model: split
  data: { trainRows: 4000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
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
  fedpdm: { method: fedpdm }
  fedpdm, plain averaging: { method: { name: fedpdm, correction: { steps: 0 }, distillation: { steps: 0 } } }
  fedcg: { method: fedcg }
  lg-fedavg: { method: lg-fedavg }
  local: { method: local }
