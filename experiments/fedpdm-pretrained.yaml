title: FedPDM on frozen pretrained backbones, with its two stages ablated. Fashion-MNIST, 4 clients, Dirichlet 0.3.
seeds: [51, 52, 53]
metrics: [accuracy, accuracyRare, accuracyOwnMix]
job:
  dataset: fashion-mnist
  probe: { name: classes }
  rounds: 10
  model: &resnet { name: encoder, from: timm/resnet18.a1_in1k, imageSize: 64 }
  data: { image: [1, 28, 28], trainRows: 2000, testRows: 1000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 4 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.005 } }
  evaluate: { every: 10 }
arms:
  fedpdm: &fedpdm
    method: { name: fedpdm, extractorRate: 0.001 }
    model: { name: mlp, hidden: [128] }
    clients: { groups: [{ name: client, count: 4, model: *resnet }] }
  fedavg: { method: fedavg }
  # With a frozen backbone, these two train only a head, so they have no extractor to slow.
  lg-fedavg: { method: { name: lg-fedavg, logitAdjustment: 1 }, train.optimizer.lr: 0.001 }
  local: { method: { name: local, logitAdjustment: 1 }, train.optimizer.lr: 0.001 }
  no correction: { <<: *fedpdm, method.correction.steps: 0 }
  no distillation: { <<: *fedpdm, method.distillation.steps: 0 }
  neither stage: { <<: *fedpdm, method.correction.steps: 0, method.distillation.steps: 0 }
  two backbones:
    <<: *fedpdm
    clients:
      groups:
        - { name: a, count: 2, model: *resnet }
        - { name: b, count: 2, model: { name: encoder, from: facebook/dinov2-small, imageSize: 56 } }
