title: LeNet on Fashion-MNIST across 10 iid clients, of which 3 send sign-flipped, tenfold updates.
seeds: [1]
job:
  dataset: fashion-mnist
  model: lenet
  evaluate.every: 5
  clients.faulty: { count: 3, scale: -10 }
arms:
  mean, no faulty clients: { clients: {} }
  mean: { rounds: 1 }
  median: { aggregation: median }
  trimmed mean: { aggregation: { name: trimmed-mean, faulty: 3 } }
  multi-krum: { aggregation: { name: multi-krum, faulty: 3 } }
