title: FedPDM and its rivals, each at the extractor rate that did best on validation rows. 4 clients, Dirichlet 0.3.
seeds: [31, 32, 33, 34, 35]
leakage: true
metrics: [accuracy, accuracyRare, accuracyOwnMix, serverMembershipAuc, serverPsnrGap]
job:
  dataset: fashion-mnist
  probe: { name: classes }
  rounds: 10
  model: split
  data: { trainRows: 4000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10 }
cells:
  Fashion-MNIST: {}
  optdigits:
    dataset: optdigits
    model: { name: split, extractor: { name: mlp, hidden: [64, 64] }, classifier: { name: mlp, hidden: [64, 64] } }
arms:
  fedpdm: { method: fedpdm }
  lg-fedavg: { method: { name: lg-fedavg, extractorRate: 0.01, logitAdjustment: 1 } }
  fedcg: { method: { name: fedcg, extractorRate: 0.01, logitAdjustment: 1, align: 0.1, distillation: { steps: 200 } } }
  local: { method: { name: local, extractorRate: 0.1, logitAdjustment: 1 } }
  fedavg: { method: fedavg }
