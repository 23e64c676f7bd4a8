title: IntentAnony on SynthPAI and on the synthetic Reddit comments, split by author. The arm with entities takes Python.
seeds: [1, 2, 3]
metrics:
  [
    inferred,
    majority,
    inferred.occupation,
    majority.occupation,
    inferred.location,
    majority.location,
    rougeL,
    cosine,
    withheld,
  ]
job:
  rounds: 8
  method: intent-anony
  model: { threshold: 0.02, likeness: 0.4 }
  clients.count: 4
  evaluate.every: 100
cells:
  SynthPAI: { dataset: synthpai-posts, probe.unit: author }
  Reddit: { dataset: reddit-posts, probe.unit: post, train.epochs: 8 }
arms:
  raw text: { probe.name: attack, probe.by: nothing }
  entities masked: { probe.name: attack, probe.by: entities }
  rules alone: { probe.name: attack }
  intent-anony: { probe.name: attack, probe.trained: true }
  mask everything: { probe.name: attack, probe.trained: true, probe.by: BAN }
