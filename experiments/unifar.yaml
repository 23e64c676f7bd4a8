title: UniFAR on SciFact's questions, at 4 clients, and Cora's citations, at 2.
seeds: [1, 2, 3]
metrics:
  [
    ndcg10,
    gainError,
    recall100,
    papers.ndcg10,
    papers.gainError,
    anchors,
    anchorsByChance,
    bm25Ndcg10,
    papers.bm25Ndcg10,
  ]
job:
  dataset: scifact-and-cora
  rounds: 10
  method: unifar
  model: unifar
  data.partition: { name: column, column: site }
  train.steps: 12
  evaluate.every: 10
arms:
  round 0: { method: central, rounds: 1, train: { steps: 1, optimizer: { lr: 1e-12 } } }
  unifar: { train.optimizer.lr: 0.003 }
  local: { method: local, train.optimizer.lr: 0.001 }
  central: { method: central, train.steps: 48 }
