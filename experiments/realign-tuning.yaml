title: The scale of REAlign's utility, on the validation queries.
seeds: [4, 5, 6]
metrics: [ndcg10, violation5, violation5Error]
job:
  dataset: esci-demands
  rounds: 30
  method: realign
  model: { warmRounds: 10, policyRate: 1 }
  data.partition: { name: column, column: site }
  evaluate: { every: 100, on: validation }
arms:
  "1": {}
  "0.1": { model.utility: { satisfaction: 0.03, evidence: 0.02, violation: 0.05 } }
  "0.03": { model.utility: { satisfaction: 0.009, evidence: 0.006, violation: 0.015 } }
  "0.01": { model.utility: { satisfaction: 0.003, evidence: 0.002, violation: 0.005 } }
  "0": { model.utility: { satisfaction: 0, evidence: 0, violation: 0 } }
