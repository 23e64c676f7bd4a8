title: Pre-Route with the transformer student, on generated reports, with a scripted answerer and a scripted teacher that errs one time in five.
seeds: [1, 2, 3]
metrics:
  [
    routeAccuracy,
    probeAccuracy,
    idealLcRate,
    lcRate,
    score,
    tokens,
    ragScore,
    ragTokens,
    lcScore,
    lcTokens,
    selfRouteScore,
    selfRouteTokens,
    bestOf1,
    bestOf8,
  ]
job:
  defaults: 1
  rounds: 10
  method: pre-route
  model: { name: pre-route, teacherErrors: 0.2 }
  data: { generate: reports, partition: { name: column, column: site } }
  evaluate.every: 100
arms:
  pre-route: {}
  local: { method: local }
  no rejection sampling: { model.rejection: false }
  labels only: { model.rationales: false }
