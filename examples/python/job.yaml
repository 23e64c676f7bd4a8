# A model that only the sites have. gru.py is such a site.
rounds: 8
model:
  name: external
  config: { lr: 0.02, epochs: 1 }
clients: { count: 3 }
