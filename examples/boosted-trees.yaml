# Four banks predict which loans default, with boosted trees. The server sees only sums over the banks. The data is synthetic.
method: { name: boosted-trees, maxDepth: 3, maxBins: 64, lr: 0.3 }
rounds: 40
data:
  path: loans.csv
  label: defaulted
  partition: { name: dirichlet, alpha: 1 }
clients: { count: 4 }
train: { earlyStopping: { patience: 3 } }
privacy: { secureAggregation: true }
