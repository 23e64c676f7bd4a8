title: T-MKR without Covey's additions, on YAGO, with the time-aware filter. Its snapshots are large, so the window is one, and training is half a pass.
seeds: [1]
metrics: [mrr, hits1, hits3, hits10, recurrenceMrr]
job:
  defaults: 1
  dataset: yago
  rounds: 4
  model: { name: t-mkr, window: 1 }
  clients.count: 2
  train: { steps: 50, optimizer: { lr: 0.005 } }
  evaluate.every: 100
arms:
  central: { method: central }
  t-mkr: { method: t-mkr }
  local: { method: local }
