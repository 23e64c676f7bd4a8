title: UniFAR's learning rate in each regime, on the validation searches.
seeds: [4]
metrics: [ndcg10, papers.ndcg10, frozenNdcg10, papers.frozenNdcg10]
job:
  dataset: scifact-and-cora
  rounds: 10
  model: unifar
  data.partition: { name: column, column: site }
  train.steps: 12
  evaluate: { every: 10, on: validation }
cells:
  unifar: { method: unifar }
  local: { method: local }
  central: { method: central, train.steps: 48 }
arms:
  "0.0003": { train.optimizer.lr: 0.0003 }
  "0.001": { train.optimizer.lr: 0.001 }
  "0.003": { train.optimizer.lr: 0.003 }
