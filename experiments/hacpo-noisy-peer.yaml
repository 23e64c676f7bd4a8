title: A cipher with 65,536 right answers to each prompt. Agent a is capable, and b is small and noisy.
seeds: [1, 2, 3]
metrics: [passAt1, passAt1.a, passAt1.b, peersBelow.mean, peersInside.mean, peersAbove.mean]
starts:
  a: &start
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 24
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
    data.generate: { name: cipher, synonyms: 4, reliability: [0.9, 0.9, 0.9], rows: 45000 }
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  b:
    <<: *start
    model.width: 32
    model.tokenizer.alphabet: "PONMLKJIHGFEDCBA=543210zyxwvutsrqponmlkjihgfedcba"
    data.generate.reliability: [0.7, 0.7, 0.7]
job:
  rounds: 60
  verifier: pattern
  public.generate: { name: cipher, synonyms: 4, rows: 4000 }
  data.generate: { name: cipher, synonyms: 4, rows: 2 }
  clients.groups:
    - { name: a, model: { name: pretrained, from: $a, lora: false } }
    - { name: b, model: { name: pretrained, from: $b, lora: false } }
  sampling.maxTokens: 9
  evaluate: { every: 20, samples: 4 }
arms:
  warm start alone: { method: gspo, rounds: 1, train.optimizer.lr: 1e-12 }
  gspo: { method: gspo }
  gspo, double rollouts: { method: { name: gspo, groupSize: 16 } }
  naive sharing: { method: { name: hacpo, naive: true } }
  hacpo: { method: hacpo }
