title: The standard strategies at their defaults. 10 clients, Dirichlet 0.3, 6,000 Fashion-MNIST images, an MLP with BatchNorm.
seeds: [1, 2, 3]
metrics: [accuracy, accuracyMean]
job:
  dataset: fashion-mnist
  rounds: 10
  model: { name: mlp, hidden: [64], batchNorm: true }
  data: { trainRows: 6000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  train: { epochs: 1, batchSize: 32, optimizer: { name: sgd, lr: 0.01, momentum: 0.9 } }
  evaluate: { every: 5 }
cells:
  all classes: {}
  own rows: { evaluate.on: own }
arms:
  fedavg: { method: fedavg }
  fedprox: { method: fedprox }
  fedavgm: { method: fedavgm }
  fedadam: { method: fedadam }
  fedyogi: { method: fedyogi }
  scaffold: { method: scaffold }
  fedper: { method: fedper }
  lg-fedavg: { method: lg-fedavg }
  fedbn: { method: fedbn }
  local: { method: local }
  central: { method: central }
