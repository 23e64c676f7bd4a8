title: LASAR on 5,000 users of Amazon's Beauty, at 4 clients. The first figures are those at the end of stage 2.
seeds: [1, 2, 3]
metrics:
  [
    hr10.first,
    hr10,
    hr10Error,
    ndcg10.first,
    ndcg10,
    depth.first,
    depth,
    popularityHr10,
    popularityNdcg10,
    milliseconds,
  ]
starts:
  plain:
    dataset: beauty-subset
    rounds: 24
    method: lasar
    model: { encoder: hashed, stages: { plain: 24 } }
    clients.count: 4
    train.steps: 25
    evaluate.every: 100
job:
  dataset: beauty-subset
  probe: { name: latency, trained: true, queries: 100 }
  rounds: 9
  method: lasar
  clients.count: 4
  train.steps: 25
  evaluate.every: 100
arms:
  lasar:
    model: { from: $plain, stages: { plain: 0, latent: 6 }, rates: { latent: 0.3 }, stepCost: 0.01 }
    evaluate.every: 6
  no latent steps: { model: { from: $plain, stages: { plain: 9 } } }
  sasrec: { rounds: 33, model: { ids: atomic, reasoning: none, dropout: 0.2 } }
  written, for its latency alone: { rounds: 1, data.testRows: 500, model: { encoder: hashed, reasoning: written } }
