title: Pre-Route with and without Covey's additions, on LaRA with GPT-4o mini's answers, cross-validated by document. A "problem" below is a document.
seeds: [1, 2, 3]
metrics: [scoreOverRandom, score, tokens]
job:
  dataset: lara-full-gpt-4o-mini
  rounds: 8
  method: pre-route
  model: { hide: [task], answerer: { window: 200000 }, retrieval: { chunkTokens: 600, overlap: 100, top: 5 } }
  clients.count: 4
  evaluate.every: 100
  probe: { name: routing }
arms:
  pre-route: {}
  no additions: { model.student: transformer, model.threshold: 0.1, rounds: 4 }
