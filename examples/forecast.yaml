# Four buildings forecast their electric load three hours ahead, from the last 24 hours. The data is synthetic.
rounds: 20
model: { name: mlp, hidden: [64] }
data:
  path: load.csv
  label: load
  entity: building
  window: { time: time, length: 24, horizon: 3 }
clients: { count: 4 }
train: { epochs: 2, batchSize: 32, optimizer: { name: adam, lr: 0.002 } }
