title: LeNet on Fashion-MNIST across 10 clients, Dirichlet 0.5, with compressed uploads.
seeds: [1, 2, 3]
metrics: [accuracy, bytesUp]
job:
  dataset: fashion-mnist
  model: lenet
  data.partition: dirichlet
  evaluate.every: 10
arms:
  none: {}
  int8: { compression: int8 }
  top-k: { compression: top-k }
