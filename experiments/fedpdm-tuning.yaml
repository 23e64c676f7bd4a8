title: Each method's extractor rate, on validation rows. 4 clients, Dirichlet 0.3.
seeds: [101]
job:
  dataset: fashion-mnist
  rounds: 10
  model: split
  data: { trainRows: 4000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10, on: validation }
cells:
  Fashion-MNIST: {}
  optdigits:
    dataset: optdigits
    model: { name: split, extractor: { name: mlp, hidden: [64, 64] }, classifier: { name: mlp, hidden: [64, 64] } }
arms:
  fedpdm, 0.01: { method: &fedpdm { name: fedpdm, extractorRate: 0.01, logitAdjustment: 1 } }
  fedpdm, 0.03: { method: { <<: *fedpdm, extractorRate: 0.03 } }
  fedpdm, 0.1: { method: { <<: *fedpdm, extractorRate: 0.1 } }
  lg-fedavg, 0.01: { method: &lg-fedavg { name: lg-fedavg, extractorRate: 0.01, logitAdjustment: 1 } }
  lg-fedavg, 0.03: { method: { <<: *lg-fedavg, extractorRate: 0.03 } }
  lg-fedavg, 0.1: { method: { <<: *lg-fedavg, extractorRate: 0.1 } }
  fedcg, 0.01:
    {
      method: &fedcg { name: fedcg, extractorRate: 0.01, logitAdjustment: 1, align: 0.1, distillation: { steps: 200 } },
    }
  fedcg, 0.03: { method: { <<: *fedcg, extractorRate: 0.03 } }
  fedcg, 0.1: { method: { <<: *fedcg, extractorRate: 0.1 } }
  local, 0.01: { method: &local { name: local, extractorRate: 0.01, logitAdjustment: 1 } }
  local, 0.03: { method: { <<: *local, extractorRate: 0.03 } }
  local, 0.1: { method: { <<: *local, extractorRate: 0.1 } }
compare: []
