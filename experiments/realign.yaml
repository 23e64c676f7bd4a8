title: REAlign on the American queries of a sample of ESCI that state a requirement, at 4 clients.
seeds: [1, 2, 3]
metrics:
  [
    ndcg10,
    ndcg10Error,
    violation5,
    violation5Error,
    judgedNdcg10,
    exact5,
    unjudged5,
    invalid,
    ruleNdcg10,
    ruleViolation5,
    bm25Ndcg10,
    bm25Violation5,
    cosineNdcg10,
    cosineViolation5,
    exactViolating,
    otherViolating,
  ]
job:
  dataset: esci-demands
  rounds: 30
  method: realign
  model: { warmRounds: 10, policyRate: 1 }
  data.partition: { name: column, column: site }
  evaluate.every: 100
arms:
  realign: { model.utility: { satisfaction: 0.009, evidence: 0.006, violation: 0.015 } }
  default weights: {}
  relevance only: { model.utility: { satisfaction: 0, evidence: 0, violation: 0 } }
  supervised: { model.warmRounds: 50, rounds: 50 }
  no state features: { model.state: false, model.utility: { satisfaction: 0.009, evidence: 0.006, violation: 0.015 } }
