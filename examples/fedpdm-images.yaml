# FedPDM on 4,000 Fashion-MNIST images, across four clients with skewed labels. Each keeps its convolutions private.
# The path is where Debian's dataset-fashion-mnist puts its files. Add --baseline local to compare with training alone.
rounds: 10
method: fedpdm
model: split
data:
  path: /usr/share/datasets/fashion-mnist
  trainRows: 4000
  testRows: 2000
  partition: { name: dirichlet, alpha: 0.3 }
clients: { count: 4 }
train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
evaluate: { every: 2 }
