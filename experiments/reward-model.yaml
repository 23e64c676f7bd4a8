title: A reward model, distilgpt2 with LoRA, trained by 3 clients for one pass over at most 720 human preferences.
seeds: [1]
metrics: [accuracy]
job:
  rounds: 4
  model: { name: distilbert/distilgpt2, reward: true }
  data: { trainRows: 720, partition: { name: column, column: site } }
  train: { steps: 15, batchSize: 4, clipNorm: 1, optimizer: { name: adam, lr: 0.0005 } }
  evaluate.every: 4
cells:
  pandalm: { dataset: pandalm }
  qa-feedback: { dataset: qa-feedback }
arms:
  length alone: { probe: { name: length } }
  fedavg: {}
