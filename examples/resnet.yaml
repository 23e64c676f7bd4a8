# A new head on timm's ResNet-18, for 2,000 Fashion-MNIST images across four clients with skewed labels.
# The first run downloads 47 MB from the Hugging Face Hub. The path is where Debian's dataset-fashion-mnist puts its files.
rounds: 100
method: { name: fedadam, lr: 0.003 }
model: { name: encoder, from: timm/resnet18.a1_in1k, imageSize: 96 }
data:
  path: /usr/share/datasets/fashion-mnist
  trainRows: 2000
  testRows: 1000
  partition: { name: dirichlet, alpha: 0.5 }
clients: { count: 4 }
train: { steps: 1, batchSize: 512, optimizer: { name: sgd, lr: 1, momentum: 0 } }
evaluate: { every: 10 }
