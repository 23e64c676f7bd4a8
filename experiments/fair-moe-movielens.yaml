title: fair-moe on MovieLens 100K. Two users in five pretrain the base, and the rest are at 4 clients.
seeds: [1, 2, 3]
metrics: [overlap, hr10, ndcg10, coverage, snsr, snsv, probeAuc]
job:
  dataset: ml-100k-in-two
  rounds: 9
  method: fair-moe
  model: { name: fair-moe, pretrain: { path: $data/public, steps: 2000, batchSize: 64, lr: 0.002 } }
  data.partition: dirichlet
  clients.count: 4
  train: { steps: 25, optimizer: { lr: 0.004 } }
  evaluate.every: 9
arms:
  frozen base: { rounds: 1, train: { steps: 1, optimizer: { lr: 1e-12 } } }
  plain LoRA: &plain { model.experts: false, model.trainsA: true, model.twins: false, model.curriculum: none }
  fair-moe: {}
  align 10: { model.align: 10 }
  align 100: { model.align: 100 }
  local: { method: local }
  central: { method: central, train.steps: 100 }
  attributes deleted: { <<: *plain, model.attributes: false }
