title: FedAvg in NIID-Bench's Fashion-MNIST setting, Dirichlet 0.5.
seeds: [1]
job:
  dataset: fashion-mnist
  rounds: 50
  model: lenet
  data: { partition: { name: dirichlet, alpha: 0.5 } }
  clients: { count: 10, perRound: 10 }
  train: { epochs: 10, batchSize: 64, optimizer: { name: sgd, lr: 0.01, momentum: 0.9, weightDecay: 1e-5 } }
arms:
  fedavg: { method: fedavg }
