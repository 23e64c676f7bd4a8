title: IntentAnony on 400 generated authors, against a fresh attacker.
seeds: [1, 2, 3]
metrics: [inferred, majority, inferredOverBudget, inferredUnlisted, kept, rougeL, cosine, intentAccuracy]
job:
  rounds: 10
  method: intent-anony
  model.encoder: hashed
  data: { generate: authors, testFraction: 0.3 }
  clients.count: 4
  train.epochs: 3
  evaluate.every: 100
arms:
  raw text: { probe: { name: attack, by: nothing } }
  rules alone: { probe: { name: attack } }
  intent-anony: { probe: { name: attack, trained: true } }
  all at L1: { probe: { name: attack, trained: true, by: L1 } }
  mask everything: { probe: { name: attack, trained: true, by: BAN } }
