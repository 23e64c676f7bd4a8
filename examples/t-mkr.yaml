# Two agencies each see some kinds of event between generated states, and learn to forecast the next day's.
rounds: 10
method: t-mkr
model: { width: 32 }
data: { generate: events, partition: { name: shards, perClient: 1 } }
clients: { count: 2 }
train: { epochs: 2, optimizer: { lr: 0.003 } }
evaluate: { every: 5 }
