title: CaLIR on the American queries of a sample of ESCI, at 4 clients by k-means on their queries.
seeds: [1, 2, 3]
metrics:
  [
    recall100,
    recall100Error,
    recall10,
    ndcg10,
    ndcg10Error,
    coverage,
    nodes,
    bm25Recall100,
    bm25Ndcg10,
    cosineRecall100,
    cosineNdcg10,
    milliseconds,
  ]
job:
  dataset: esci-searches
  rounds: 15
  method: calir
  model: { name: calir, categories: 30 }
  data.partition: { name: column, column: site }
  evaluate.every: 100
arms:
  calir: { probe: { name: latency, trained: true, queries: 50 } }
  plain decoder: { model.reasoning: false, probe: { name: latency, trained: true, queries: 50 } }
  local: { method: local }
