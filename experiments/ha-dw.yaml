title: HA-DW on the graded cipher. 3 clients, one for each set of letters, with 3 prompts each in a round.
seeds: [1, 2, 3, 4, 5]
metrics: [passAt1, passAt1.0, passAt1.1, passAt1.2, reward.mean, anchor.mean]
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
  rounds: 40
  data.partition: { name: column, column: set }
  clients.count: 3
  train: { batchSize: 8, optimizer: { lr: 0.001 } }
  evaluate: { every: 40, on: own, responses: exact }
arms:
  grpo: { method: { name: grpo, prompts: 3 } }
  grpo, 1.3 times the rate: { method: { name: grpo, prompts: 3 }, train.optimizer.lr: 0.0013 }
  ha-dw: { method: { name: ha-dw, prompts: 3 } }
  ha-dw, client anchors: { method: { name: ha-dw, prompts: 3, haDw: { scope: client } } }
  grpo, groups of 16: { method: { name: grpo, prompts: 3, groupSize: 16 }, train.batchSize: 16 }
