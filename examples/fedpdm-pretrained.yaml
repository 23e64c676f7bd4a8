# FedPDM across four sites that each lack some classes, and that use two different pretrained backbones.
# docs/methods/fedpdm.md has the commands. The first run downloads 135 MB from the Hugging Face Hub.
defaults: 2
rounds: 6
method: { name: fedpdm, extractorRate: 0.001 }
# Only this model's head is used. It is the shared classifier, and takes 128 features.
model: { name: mlp, hidden: [128] }
data: { image: [1, 28, 28] }
clients:
  groups:
    - { name: resnet, count: 2, model: { name: encoder, from: timm/resnet18.a1_in1k, imageSize: 64 } }
    - { name: dino, count: 2, model: { name: encoder, from: facebook/dinov2-small, imageSize: 56 } }
train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.005 } }
evaluate: { every: 3 }
