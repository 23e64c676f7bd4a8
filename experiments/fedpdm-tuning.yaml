title: Tuning FedPDM and FedCG, on validation rows of Fashion-MNIST.
seeds: [101, 102]
job:
  dataset: fashion-mnist
  rounds: 10
  model: split
  data: { trainRows: 4000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10, on: validation }
arms:
  fedpdm, align 1: { method: { name: fedpdm, guidance: { align: 1 } } }
  fedpdm, align 0: { method: { name: fedpdm, guidance: { align: 0 } } }
  fedpdm, align 0, stages at lr 0.001:
    method: { name: fedpdm, guidance: { align: 0 }, correction: { lr: 0.001 }, distillation: { lr: 0.001 } }
  fedcg, align 1, 2000 steps: { method: { name: fedcg, align: 1, distillation: { steps: 2000 } } }
  fedcg, align 1, 200 steps: { method: { name: fedcg, align: 1, distillation: { steps: 200 } } }
  fedcg, align 0.1, 200 steps: { method: { name: fedcg, align: 0.1, distillation: { steps: 200 } } }
  lg-fedavg: { method: lg-fedavg }
  local: { method: local }
