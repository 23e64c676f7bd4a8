# Does a method of your own beat FedAvg when one of the eight clients is faulty? Run it with:
#   covey experiment examples/experiments/median.yaml --plugin examples/median.mjs
title: The median against the mean, on the embedded e-mails
seeds: [1, 2, 3]
metrics: [accuracy, auc]
# It names no data, so it builds on the default job.
job:
  rounds: 5
cells:
  sound clients: {}
  one faulty client: { clients.faulty: { count: 1, scale: -10 } }
arms:
  median: { method: median }
  fedavg: { method: fedavg }
