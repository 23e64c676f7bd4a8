title: What FedPDM's upload gives away when two clients share 100 images and fit their denoisers for long.
seeds: [41, 42, 43]
leakage: true
metrics: [accuracy, membershipAuc, serverMembershipAuc, psnrGap, serverPsnrGap, serverPsnrOwn, psnrGapCeiling]
job:
  dataset: fashion-mnist
  rounds: 3
  model: split
  method: { name: fedpdm, denoiser: { steps: 600 } }
  data: { trainRows: 100, testRows: 2000, partition: { name: dirichlet, alpha: 0.3 } }
  clients: { count: 2 }
  train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
  evaluate: { every: 3 }
arms:
  rate 0.01, penalty: {}
  rate 0.01, no defence: { method.penalty.weight: 0 }
  rate 0.01, noise 0.3: { method.penalty.weight: 0, method.featureNoise: 0.3 }
  rate 1, penalty: { method.extractorRate: 1 }
  rate 1, no defence: { method.extractorRate: 1, method.penalty.weight: 0 }
