title: T-MKR on ICEWS14, with the time-aware filter. 4 clients hold a quarter of the relations each. Ablations are central.
seeds: [1, 2, 3]
metrics: [mrr, hits1, hits3, hits10, recurrenceMrr]
job:
  dataset: icews14
  rounds: 4
  method: central
  model: { name: t-mkr }
  clients.count: 4
  train: { steps: 50, optimizer: { lr: 0.01 }, lrSchedule: linear }
  evaluate.every: 100
arms:
  central: {}
  t-mkr: { method: t-mkr }
  local: { method: local }
  features alone: { model.historyFeatures: only }
compare:
  - [t-mkr, local]
  - [central, t-mkr]
  - [central, features alone]
