# A recommender that has learnt stereotypes from a biased log is adapted by four clients, whose logs have the same bias.
# The first run pretrains it. Watch overlap: how much of a list stays when a user's attributes are swapped.
rounds: 9
method: fair-moe
model:
  pretrain: { generate: { name: tastes, bias: 0.4, users: 6000 }, steps: 1000, batchSize: 64, lr: 0.002 }
data: { generate: { name: tastes, bias: 0.4 }, partition: dirichlet }
clients: { count: 4 }
train: { steps: 50 }
evaluate: { every: 3 }
