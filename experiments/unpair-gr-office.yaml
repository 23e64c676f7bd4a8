title: UnpairGR on Amazon's Office Products, with titles and descriptions as the two views.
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
  dataset: office-in-shops
  rounds: 22
  method: { name: unpair-gr, tokenizer: { rounds: 10 } }
  data.partition: { name: column, column: site }
  train.steps: 14
  evaluate.every: 100
arms:
  unpair-gr: {}
  paired only: { model.ids: paired }
  random IDs: { model.ids: random, rounds: 12 }
