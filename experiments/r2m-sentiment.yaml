title: distilgpt2 with LoRA continues the first 3 words of SST-2 reviews, rewarded by a model of sentiment. 2 clients.
seeds: [1, 2, 3]
metrics: [positive, distinct, reward.first, reward]
starts:
  reward:
    dataset: sst2-pairs
    rounds: 3
    model: { name: distilbert/distilgpt2, reward: true }
    clients.count: 2
    train: { steps: 15, batchSize: 8, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
    evaluate.every: 3
job:
  dataset: sst2-openings
  rounds: 36
  method: { name: r2m, prompts: 4, groupSize: 4 }
  model: distilbert/distilgpt2
  models.reward: { name: pretrained, from: $reward }
  clients.count: 2
  train: { batchSize: 8, optimizer: { lr: 0.002 } }
  sampling.maxTokens: 8
  probe: { name: decoding, trained: true, prompts: 256, sentiment: true }
arms:
  before training: { probe.trained: false }
  frozen: { method.r2m.adapts: nothing }
  r2m: {}
