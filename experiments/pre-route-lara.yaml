title: Pre-Route on LaRA, split by document, with stored answers scored by rule.
seeds: [1, 2, 3]
metrics:
  [
    score,
    scoreError,
    tokens,
    lcRate,
    routeAccuracy,
    probeAccuracy,
    idealLcRate,
    randomScore,
    ragScore,
    ragTokens,
    lcScore,
    lcTokens,
    oracleScore,
    oracleTokens,
    selfRouteScore,
    selfRouteTokens,
  ]
job:
  rounds: 8
  method: pre-route
  model: { threshold: 0.1, hide: [task], retrieval: { chunkTokens: 600, overlap: 100, top: 5 } }
  clients.count: 4
  evaluate.every: 100
cells:
  gpt-4o-mini: { dataset: lara-gpt-4o-mini }
  qwen2.5-7b: { dataset: lara-qwen }
arms:
  pre-route: {}
  told the task: { model.hide: [] }
