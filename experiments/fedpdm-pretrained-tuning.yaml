title: Learning rates and widths on a frozen ResNet-18, on validation rows of Fashion-MNIST.
seeds: [101]
job:
  dataset: fashion-mnist
  rounds: 10
  model: &resnet { name: encoder, from: timm/resnet18.a1_in1k, imageSize: 64 }
  data: { image: [1, 28, 28], trainRows: 2000, testRows: 1000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 10, on: validation }
arms:
  fedpdm, 128 features, lr 0.001: &narrow
    method: { name: fedpdm, extractorRate: 0 }
    model: { name: mlp, hidden: [128] }
    clients: { groups: [{ name: resnet, count: 4, model: *resnet }] }
  fedpdm, 128 features, lr 0.005: { <<: *narrow, method.extractorRate: 0.001, train.optimizer.lr: 0.005 }
  fedpdm, 512 features, lr 0.001: { method: { name: fedpdm, extractorRate: 0.003, denoiser: { hidden: 128 } } }
  fedavg, lr 0.001: { method: fedavg }
  fedavg, lr 0.005: { method: fedavg, train.optimizer.lr: 0.005 }
  lg-fedavg, lr 0.001: { method: &lg { name: lg-fedavg, logitAdjustment: 1 } }
  lg-fedavg, lr 0.005: { method: *lg, train.optimizer.lr: 0.005 }
compare: []
