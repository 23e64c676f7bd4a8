title: The rollout scheduler on the graded cipher. GSPO, 20 rounds of 8 prompts.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, reused.mean]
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
  model: { name: pretrained, from: $warm, lora: false }
  data.generate: { name: cipher, rows: 4000 }
  sampling.maxTokens: 9
  rounds: 20
  clients.count: 1
  train.optimizer.lr: 0.001
  evaluate: { every: 10, responses: exact }
arms:
  fresh only: { method: gspo }
  buffer, by chance: { method: { name: gspo, scheduler: { rule: random } } }
  buffer, by advantage: { method: { name: gspo, scheduler: { rule: advantage } } }
  buffer, learned: { method: { name: gspo, scheduler: { rule: learned } } }
  group, by chance: { method: { name: gspo, scheduler: { mode: group, rule: random } } }
  group, learned: { method: { name: gspo, scheduler: { mode: group } } }
  2 clients, fresh only: { method: { name: gspo, prompts: 4 }, clients.count: 2 }
  2 clients, buffer, learned: { method: { name: gspo, prompts: 4, scheduler: true }, clients.count: 2 }
  2 clients, buffer, shared: { method: { name: gspo, prompts: 4, scheduler: { shared: true } }, clients.count: 2 }
