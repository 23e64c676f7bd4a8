title: Twelve clients share 4 groups in a round. 9 and 10 can learn, 11 never scores, and 12 scores from round 30.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1.9, passAt1.10, passAt1.12, passAt1.1, reward.mean]
starts:
  warm:
    method: central
    rounds: 1
    model:
      name: gpt
      layers: 2
      width: 64
      context: 24
      tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345абвгдежзийклмнопрстуфхцчшщъыьэюя=ABCDEFGHIJKLMNOP" }
    data.generate: &letters
      name: cipher
      setSize: 4
      sets: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
      reliability: [0.995, 0.995, 0.995, 0.995, 0.995, 0.995, 0.995, 0.995, 0.995, 0.35, 0.35, 0.35, 0.35]
      rows: 45000
    train: { steps: 700, batchSize: 64, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
job:
  rounds: 60
  method: { name: grpo, explore: { prompts: false, groups: 4 } }
  model: { name: pretrained, from: $warm, lora: false }
  data: { generate: { <<: *letters, rows: 3000 }, partition: { name: column, column: set } }
  verifier: outages
  clients.count: 12
  sampling.maxTokens: 9
  evaluate: { every: 60, on: own }
arms:
  full: {}
  uniform: { method.explore.epsilon: 1 }
  greedy: { method.explore: { prompts: false, groups: 4, beta: 0, epsilon: 0, gamma: 1, tau: 1e-6 } }
  hardest first:
    { method.explore: { prompts: false, groups: 4, value: 0, beta: 0, hardness: 1, epsilon: 0, tau: 1e-6 } }
  no information gain: { method.explore.beta: 0 }
  no value improvement: { method.explore.value: 0 }
  no floor: { method.explore.epsilon: 0 }
  no fading: { method.explore.gamma: 1 }
