title: SAGE-RL on the cipher with needless thought. 2 clients with 4 prompts each in a round.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, responseTokens.mean, ordinaryTokens.mean, searchedTokens.mean, searchCost.mean]
starts:
  warm:
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 52
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP|>" }
    data.generate: { name: cipher, thinking: true, rows: 32000 }
    train: { steps: 1000, batchSize: 32, clipNorm: 1, optimizer: { name: adam, lr: 0.002 } }
job:
  rounds: 40
  model: { name: pretrained, from: $warm, lora: false }
  data.generate: { name: cipher, thinking: true, rows: 4000 }
  verifier: pattern
  clients.count: 2
  sampling.maxTokens: 45
  evaluate: { every: 40, samples: 2 }
arms:
  warm start alone: { method: grpo, rounds: 1, train.optimizer.lr: 1e-12 }
  grpo: { method: { name: grpo, prompts: 4 } }
  sage:
    method: { name: sage, prompts: 4, sage: { separator: "|", close: ">", maxSteps: 8, maxStepTokens: 5 } }
