title: HACPO on the split cipher. Each agent starts out knowing 8 letters that the other does not.
seeds: [11, 12, 13, 14, 15]
metrics: [passAt1, passAt1.a, passAt1.b, peersRightBelow.mean, peersWrongBelow.mean]
starts:
  # One pair of warm starts serves every seed.
  rough-a: &start
    seed: 11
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
  evaluate: { every: 20, responses: exact }
arms:
  hacpo: { method: hacpo }
  naive sharing: { method: { name: hacpo, naive: true } }
  gspo: { method: gspo }
