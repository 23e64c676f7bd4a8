title: HACPO on the split cipher. Each agent starts out knowing 8 letters that the other does not.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, passAt1.a, passAt1.b, peersBelow.mean, peersInside.mean, peersAbove.mean]
starts:
  rough-a: &start
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 24
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
    data.generate: { name: cipher, sets: [1, 2], reliability: [0.99, 0.95, 0.0625], rows: 45000 }
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  rough-b:
    <<: *start
    model.width: 96
    model.tokenizer.alphabet: "PONMLKJIHGFEDCBA=543210zyxwvutsrqponmlkjihgfedcba"
    data.generate.reliability: [0.99, 0.0625, 0.95]
  # A gentler stretch, after which a model is as unsure of the letters that it does not know as its data was.
  a: &settled
    <<: *start
    model: { name: pretrained, from: $rough-a, lora: false }
    train: { steps: 150, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.0001 } }
  b:
    <<: *settled
    model.from: $rough-b
    data.generate.reliability: [0.99, 0.0625, 0.95]
job:
  rounds: 100
  public.generate: { name: cipher, sets: [1, 2], rows: 4000 }
  data.generate: { name: cipher, sets: [1, 2], rows: 2 }
  clients.groups:
    - { name: a, model: { name: pretrained, from: $a, lora: false } }
    - { name: b, model: { name: pretrained, from: $b, lora: false } }
  sampling.maxTokens: 9
  evaluate: { every: 10, responses: exact }
arms:
  warm start alone: { method: gspo, rounds: 1, train.optimizer.lr: 1e-12 }
  gspo: { method: gspo }
  gspo, double rollouts: { method: { name: gspo, groupSize: 16 } }
  naive sharing: { method: { name: hacpo, naive: true } }
  hacpo: { method: hacpo }
  hacpo, pooled baseline: { method: { name: hacpo, baseline: pooled } }
  hacpo, no coefficient: { method: { name: hacpo, coefficient: false } }
  hacpo, alpha 0: { method: { name: hacpo, alpha: 0 } }
  hacpo, alpha 2: { method: { name: hacpo, alpha: 2 } }
  hacpo, alpha 3: { method: { name: hacpo, alpha: 3 } }
  hacpo, no band: { method: { name: hacpo, band: false } }
  hacpo, band that does not narrow: { method: { name: hacpo, floorStep: 0 } }
  hacpo, floor 0.8: { method: { name: hacpo, floor: 0.8 } }
