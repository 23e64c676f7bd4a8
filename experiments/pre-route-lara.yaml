title: Pre-Route on LaRA, cross-validated by document, with stored answers scored by rule. A "problem" below is a document.
seeds: [1, 2, 3]
metrics: [scoreOverRandom, score, tokens]
job:
  rounds: 8
  method: pre-route
  # Every model answered from the whole text, so the window must admit it.
  model: { hide: [task], answerer: { window: 200000 }, retrieval: { chunkTokens: 600, overlap: 100, top: 5 } }
  clients.count: 4
  evaluate.every: 100
  probe: { name: routing }
cells:
  mean of eight: { dataset: lara-mean }
  gpt-4o-mini: { dataset: lara-full-gpt-4o-mini }
  qwen2.5-7b: { dataset: lara-full-qwen2.5-7b-instruct }
arms:
  pre-route: {}
  always RAG: { probe.policy: rag }
  always LC: { probe.policy: lc }
  self-route: { probe.policy: selfRoute }
  oracle: { probe.policy: oracle }
compare:
  - [pre-route, always RAG]
  - [pre-route, always LC]
