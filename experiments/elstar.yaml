title: ELStar with 8 clients, over 12 rounds. Central training takes as many batches as the clients do together.
seeds: [1, 2, 3]
metrics: [auc, mrr, ndcg5, ndcg10, popularityAuc, cosineAuc, interests, breadthCorrelation]
job:
  rounds: 12
  method: elstar
  model: elstar
  clients.count: 8
  train.steps: 8
  evaluate.every: 12
cells:
  bing: { dataset: bing-news }
  ml-100k: { dataset: ml-100k, data.partition: { name: shards, perClient: 1 } }
arms:
  elstar: {}
  local: { method: local }
  central: { method: central, train.steps: 64 }
  nrms-style: { model: { name: elstar, longTerm: 0, shortTerm: 50 } }
  4 interests: { model.interests: 4 }
