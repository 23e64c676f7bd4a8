title: IntentAnony on SynthPAI, split by author among 4 clients, against a fresh attacker.
seeds: [1, 2, 3]
metrics:
  [inferred, inferredChange, inferredChangeLow, inferredChangeHigh, inferredApart, majority, rougeL, cosine, withheld]
job:
  dataset: synthpai-posts
  rounds: 8
  method: intent-anony
  clients.count: 4
  evaluate.every: 100
  probe: { name: attack, byAuthor: true }
arms:
  intent-anony: { probe.trained: true }
  no chains: { probe.trained: true, probe.model: { evidence: 0, threshold: 0.02 } }
  random words: { probe.by: random, probe.fraction: 0.16 }
