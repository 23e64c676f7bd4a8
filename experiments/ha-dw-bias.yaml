title: The mean reward of mixed groups of 8, among 500 groups for one prompt, beside what HA-DW's formula expects.
seeds: [1, 2, 3, 4, 5]
metrics: [rate, rateExpected, rateSeen, standardErrors]
starts:
  warm:
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 24
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
    data.generate: { name: cipher, reliability: [0.97, 0.6, 0.2], rows: 45000 }
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
job:
  model: { name: pretrained, from: $warm }
  data.generate: { name: cipher, rows: 4000 }
  sampling.maxTokens: 9
  probe: { name: bias, groups: 500 }
arms:
  hard: { probe.rate: 0.1 }
  middling: { probe.rate: 0.5 }
  easy: { probe.rate: 0.9 }
