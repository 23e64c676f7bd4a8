title: FedPDM with and without the slower extractor and logit adjustment, on optdigits.
seeds: [31, 32, 33]
metrics: [accuracy, accuracyRare, accuracyOwnMix, serverMembershipAuc]
leakage: true
job:
  dataset: optdigits
  probe: { name: classes }
  rounds: 10
  method: fedpdm
  model: { name: split, extractor: { name: mlp, hidden: [64, 64] }, classifier: { name: mlp, hidden: [64, 64] } }
  data: { trainRows: 4000, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10 }
arms:
  with: {}
  without: { method: { name: fedpdm, extractorRate: 1, logitAdjustment: 0 } }
