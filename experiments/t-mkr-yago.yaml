title: T-MKR on YAGO, with the time-aware filter and the settings of t-mkr.yaml.
seeds: [1]
metrics: [mrr, hits1, hits3, hits10, recurrenceMrr]
job:
  dataset: yago
  rounds: 3
  model: t-mkr
  clients.count: 2
  evaluate.every: 100
arms:
  central: { method: central }
  t-mkr: { method: t-mkr }
  local: { method: local }
