title: T-MKR without Covey's additions, on ICEWS14 with the time-aware filter. 4 clients hold a quarter of the relations each. Ablations are central.
seeds: [1, 2, 3]
metrics: [mrr, hits1, hits3, hits10, recurrenceMrr, kept.edges, kept.nodes]
job:
  defaults: 1
  dataset: icews14
  rounds: 5
  method: central
  model: t-mkr
  clients.count: 4
  evaluate.every: 100
arms:
  central: {}
  t-mkr: { method: t-mkr, rounds: 8 }
  local: { method: local }
  no node view: { model.views: edges }
  no edge view: { model.views: nodes }
  no gate: { model.merge: mean }
  no alignment: { model.align: 0 }
  random pruning: { model.pruning: random }
  no pruning: { model: { name: t-mkr, pruning: none, views: edges } }
  distmult: { model.views: none }
