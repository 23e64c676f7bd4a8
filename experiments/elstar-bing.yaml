title: ELStar on DKN's sample of Bing News, with 8 clients. Each regime stops where it did best on validation users.
seeds: [1, 2, 3]
metrics: [auc, mrr, ndcg5, ndcg10, popularityAuc, cosineAuc, interests, breadthCorrelation]
job:
  dataset: bing-news
  rounds: 3
  method: elstar
  model: elstar
  clients.count: 8
  train.steps: 12
  evaluate.every: 100
arms:
  elstar: {}
  local: { method: local, train.steps: 4 }
  central: { method: central, train.steps: 32 }
  nrms-style: { model: { name: elstar, longTerm: 0, shortTerm: 50 } }
  4 interests: { model.interests: 4 }
