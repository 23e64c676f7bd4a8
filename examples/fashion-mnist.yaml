# LeNet on Fashion-MNIST, across ten clients with skewed labels.
# The path is where Debian's dataset-fashion-mnist puts the four IDX files. Elsewhere: --set data.path=FOLDER
seed: 1
rounds: 10
method: fedavg
model: lenet
data:
  path: /usr/share/datasets/fashion-mnist
  partition: { name: dirichlet, alpha: 0.5 }
clients: { count: 10, perRound: 10 }
train: { epochs: 1, batchSize: 64, optimizer: { name: sgd, lr: 0.01, momentum: 0.9 } }
