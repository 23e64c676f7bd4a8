title: What FedPDM's upload gives away when a client has 50 images and fits its denoiser for long.
seeds: [21, 22, 23]
leakage: true
metrics: [accuracy, psnrGap, psnrGapCeiling, membershipAuc, distanceRatio]
job:
  dataset: fashion-mnist
  rounds: 3
  model: split
  method: { name: fedpdm, denoiser: { steps: 800 } }
  data: { trainRows: 100, testRows: 2000 }
  clients: { count: 2 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
arms:
  no defence: { method.penalty.weight: 0 }
  penalty, margin 1: { method.penalty.margin: 1 }
  penalty, margin 1.5: {}
  noise 0.3: { method.penalty.weight: 0, method.featureNoise: 0.3 }
  noise 1: { method.penalty.weight: 0, method.featureNoise: 1 }
