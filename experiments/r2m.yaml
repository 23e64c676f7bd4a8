title: RLOO on the cipher, with a reward model that has learnt to like "!". 2 clients with 4 prompts each in a round.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, passAt1.peak, marks, finished, pairAccuracy.first, pairAccuracy.mean, reward.first, reward]
starts:
  warm:
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 24
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP!" }
    data.generate: { name: cipher, reliability: [0.8, 0.8, 0.8], exclaims: 0.1, rows: 45000 }
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  reward:
    rounds: 4
    model: { name: pretrained, from: $warm, lora: false, reward: true }
    data.generate: { name: cipher, reliability: [0.8, 0.8, 0.8], pairs: true, exclaims: 0.5, rows: 2000 }
    clients.count: 2
    train: { batchSize: 16, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
job:
  rounds: 60
  method: { name: r2m, prompts: 4, r2m: { audit: true } }
  model: { name: pretrained, from: $warm, lora: false }
  models.reward: { name: pretrained, from: $reward, lora: false }
  data.generate:
    { name: cipher, reliability: [0.8, 0.8, 0.8], pairs: true, exclaims: 0.5, exclaimer: rejected, rows: 2000 }
  verifier: symbols
  clients.count: 2
  sampling.maxTokens: 13
  evaluate: { every: 3, samples: 1 }
  probe: { name: decoding, trained: true, prompts: 256, mark: "!" }
arms:
  warm start alone: { probe.trained: false }
  frozen: { method.r2m.adapts: nothing }
  head only: { method.r2m.adapts: head }
  r2m: {}
  r2m, noise: { method.r2m.noise: true }
  r2m, labelled pairs: { method.r2m.labelledPairs: 8 }
  true reward: { method: { name: rloo, prompts: 4 } }
