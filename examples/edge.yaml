# A job for examples/edge-app.mjs and examples/vite, whose made-up sensors tell three states of a machine apart.
rounds: 30
model: { name: mlp, hidden: [16] }
clients: { count: 2 }
train: { batchSize: 16, optimizer: { name: sgd, lr: 0.05 } }
