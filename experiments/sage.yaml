title: SAGE on the cipher with needless thought, on 500 prompts. Training has 2 clients with 4 prompts each in a round.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, marks, tokens, generated, responseTokens.mean, ordinaryTokens.mean]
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
  method: { name: grpo, prompts: 4 }
  model: { name: pretrained, from: $warm, lora: false }
  data.generate: { name: cipher, thinking: true, rows: 4000 }
  verifier: pattern
  clients.count: 2
  sampling.maxTokens: 45
  evaluate: { every: 40, samples: 1 }
  probe: { name: decoding, prompts: 500, mark: "|", verifier: pattern }
arms:
  untrained, sampled: {}
  untrained, greedy: { probe.temperature: 0 }
  untrained, searched: { probe.sage: &sage { separator: "|", close: ">", maxSteps: 8, maxStepTokens: 5 } }
  untrained, searched at width 1: { probe.sage: { <<: *sage, width: 1 } }
  untrained, searched at width 4: { probe.sage: { <<: *sage, width: 4 } }
  grpo: { probe.trained: true }
  grpo, length penalty: { probe.trained: true, verifier: brief }
  sage-grpo: { probe.trained: true, method.sage: *sage }
