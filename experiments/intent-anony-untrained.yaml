title: Raw text and the rules alone, on SynthPAI as in intent-anony-real. Neither depends on the seed.
seeds: [1]
metrics:
  [inferred, inferredChange, inferredChangeLow, inferredChangeHigh, inferredApart, majority, rougeL, cosine, withheld]
job:
  dataset: synthpai-posts
  method: intent-anony
  clients.count: 4
  probe: { name: attack, byAuthor: true }
arms:
  raw text: { probe.by: nothing }
  rules alone: {}
