title: UnpairGR on Amazon's Instruments, at 4 shops. A third of the items have both views.
seeds: [1, 2, 3]
metrics:
  [
    hr10,
    hr10Error,
    ndcg10,
    popularityHr10,
    popularityNdcg10,
    agreement,
    agreementError,
    shuffledAgreement,
    codesUsed.last,
  ]
job:
  dataset: instruments-in-shops
  rounds: 30
  method: { name: unpair-gr, tokenizer: { rounds: 10 } }
  data.partition: { name: column, column: site }
  train.steps: 50
  evaluate.every: 100
arms:
  unpair-gr: {}
  paired only: { model.ids: paired }
  random IDs: { model.ids: random, rounds: 20 }
