# The server's side of with_flower.py, for Covey.
rounds: 5
method: fedavg
model:
  name: external
  config: { lr: 0.05 }
clients: { count: 3, quorum: 3 }
