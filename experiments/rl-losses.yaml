title: The four losses on the graded cipher. 4 clients with 2 prompts each in a round, and averaged weights.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, rollouts.mean, clipped.mean]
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
  rounds: 40
  model: { name: pretrained, from: $warm, lora: false }
  data.generate: { name: cipher, rows: 4000 }
  clients.count: 4
  train: { batchSize: 8, optimizer: { lr: 0.001 } }
  sampling.maxTokens: 9
  evaluate: { every: 10, responses: exact }
arms:
  warm start alone: { method: grpo, rounds: 1, train.optimizer.lr: 1e-12 }
  grpo: { method: { name: grpo, prompts: 2 } }
  gspo: { method: { name: gspo, prompts: 2 } }
  dapo: { method: { name: dapo, prompts: 2 } }
  rloo: { method: { name: rloo, prompts: 2 } }
