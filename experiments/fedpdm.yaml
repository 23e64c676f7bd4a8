title: FedPDM, its ablations and its rivals. 4 clients, Dirichlet 0.3; each client is scored on all classes.
seeds: [1, 2, 3, 4, 5]
job:
  defaults: 1
  dataset: fashion-mnist
  rounds: 10
  model: split
  data: { trainRows: 4000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 2 }
cells:
  Fashion-MNIST: {}
  optdigits:
    dataset: optdigits
    model: &mlp { name: split, extractor: { name: mlp, hidden: [64, 64] }, classifier: { name: mlp, hidden: [64, 64] } }
  Adult: { dataset: adult, model: *mlp }
arms:
  fedpdm: { method: fedpdm }
  fedcg: { method: { name: fedcg, align: 0.1, distillation: { steps: 200 } } }
  lg-fedavg: { method: lg-fedavg }
  local: { method: local }
  fedavg: { method: fedavg }
  fedpdm, no penalty: { method: { name: fedpdm, penalty: { weight: 0 } } }
  fedpdm, margin 1: { method: { name: fedpdm, penalty: { margin: 1 } } }
  fedpdm, margin 2: { method: { name: fedpdm, penalty: { margin: 2 } } }
  fedpdm, no correction: { method: { name: fedpdm, correction: { steps: 0 } } }
  fedpdm, no Gaussian constraint: { method: { name: fedpdm, distillation: { gaussian: 0 } } }
  fedpdm, plain averaging: { method: { name: fedpdm, correction: { steps: 0 }, distillation: { steps: 0 } } }
  fedpdm, no guidance: { method: { name: fedpdm, guidance: { replay: 0 } } }
