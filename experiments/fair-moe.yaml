title: fair-moe on generated tastes, with 4 clients whose logs follow stereotypes in 40% of clicks. Test clicks never do.
seeds: [2, 3, 4]
metrics: [overlap, hr10, worstHr10, coverage, snsr, snsv, probeAuc]
job:
  rounds: 9
  method: fair-moe
  model:
    name: fair-moe
    pretrain: { generate: { name: tastes, bias: 0.4, users: 6000 }, steps: 1000, batchSize: 64, lr: 0.002 }
  data: { generate: { name: tastes, bias: 0.4 }, partition: dirichlet }
  clients.count: 4
  train: { steps: 25, optimizer: { lr: 0.004 } }
  evaluate.every: 9
arms:
  frozen base: { rounds: 1, train: { steps: 1, optimizer: { lr: 1e-12 } } }
  plain LoRA: &plain { model.experts: false, model.trainsA: true, model.twins: false, model.curriculum: none }
  fair-moe: {}
  local: { method: local }
  central: { method: central, train.steps: 100 }
  attributes deleted: { <<: *plain, model.attributes: false }
  LoRA with twins: { <<: *plain, model.twins: true, model.contrast: 0, model.align: 0 }
  one adapter of rank 16: { model.experts: false, model.rank: 16, model.alpha: 32 }
  no curriculum: { model.curriculum: none }
  falling curriculum: { model.curriculum: falling }
  uniform gates: { model.gates: uniform }
