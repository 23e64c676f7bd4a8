title: The split cipher with two characters for each symbol. An answer is 17 tokens to agent a, and 9 to b.
seeds: [1, 2, 3]
metrics: [passAt1, passAt1.a, passAt1.b, peersBelow.mean, peersInside.mean, peersAbove.mean]
starts:
  rough-a: &start
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 28
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=KLMNAEIO" }
    data.generate: { name: cipher, syllables: true, sets: [1, 2], reliability: [0.99, 0.95, 0.0625], rows: 45000 }
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  rough-b:
    <<: *start
    model.width: 96
    model.tokenizer.merges:
      [
        [K, A],
        [K, E],
        [K, I],
        [K, O],
        [L, A],
        [L, E],
        [L, I],
        [L, O],
        [M, A],
        [M, E],
        [M, I],
        [M, O],
        [N, A],
        [N, E],
        [N, I],
        [N, O],
      ]
    data.generate.reliability: [0.99, 0.0625, 0.95]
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
  public.generate: { name: cipher, syllables: true, sets: [1, 2], rows: 4000 }
  data.generate: { name: cipher, syllables: true, sets: [1, 2], rows: 2 }
  clients.groups:
    - { name: a, model: { name: pretrained, from: $a, lora: false } }
    - { name: b, model: { name: pretrained, from: $b, lora: false } }
  sampling.maxTokens: 17
  evaluate: { every: 10, responses: exact }
arms:
  warm start alone: { method: gspo, rounds: 1, train.optimizer.lr: 1e-12 }
  gspo: { method: gspo }
  hacpo, tokens: { method: { name: hacpo, lengthUnit: tokens } }
  hacpo, bytes: { method: { name: hacpo, lengthUnit: bytes } }
