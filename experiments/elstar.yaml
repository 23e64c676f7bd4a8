title: ELStar on MovieLens 100K, with 8 clients by favourite genre. Central training takes as many batches as they do together.
seeds: [1, 2, 3]
metrics: [auc, mrr, ndcg5, ndcg10, popularityAuc, cosineAuc, interests, breadthCorrelation]
job:
  dataset: ml-100k
  rounds: 40
  method: elstar
  model: elstar
  clients.count: 8
  data.partition: { name: shards, perClient: 1 }
  train: { steps: 2, optimizer: { lr: 0.004 } }
  evaluate.every: 100
arms:
  elstar: {}
  local: { method: local, rounds: 10, train.steps: 8 }
  central: { method: central, rounds: 10, train.steps: 64 }
  nrms-style: { model: { name: elstar, longTerm: 0, shortTerm: 50 } }
  4 interests: { model.interests: 4 }
