# A linear model on Fashion-MNIST, across 1,000 clients, with client-level differential privacy.
# Its twin with no privacy: --set privacy.dp=false
# The path is where Debian's dataset-fashion-mnist puts the four IDX files. Elsewhere: --set data.path=FOLDER
rounds: 50
model: linear
data:
  path: /usr/share/datasets/fashion-mnist
clients: { count: 1000, perRound: 200 }
train: { batchSize: 20, optimizer: { name: sgd, lr: 0.1, momentum: 0 } }
evaluate: { every: 10 }
privacy:
  dp: { epsilon: 8, delta: 1e-5, clipNorm: 0.3 }
