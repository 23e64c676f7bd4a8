title: SmolLM2-360M on the server and SmolLM2-135M on two clients, with LoRA. Each client has one set of word problems.
seeds: [11]
metrics: [passAt1, passAt1.svamp, passAt1.multiarith, serverPassAt1, toServer, toClients, bytesUp, bytesDown]
job:
  dataset: word-domains
  rounds: 1
  model: { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: all-linear } }
  server:
    model: { name: HuggingFaceTB/SmolLM2-360M-Instruct, chat: false, lora: { targets: all-linear } }
    data: $data/server-test.jsonl
  public: $data/pool.jsonl
  data: { path: $data/pool.jsonl, testFraction: 0 }
  clients.groups:
    - { name: svamp, data: $data/svamp.jsonl }
    - { name: multiarith, data: $data/multiarith.jsonl }
  verifier: expression
  train: { steps: 12, batchSize: 4, optimizer: { lr: 0.001 } }
  sampling.maxTokens: 16
  evaluate: { on: own, responses: greedy }
  probe: { name: problems, trained: true, path: $data/test.jsonl, label: kind, own: true, samples: 1, temperature: 0 }
arms:
  lada:
    method:
      { name: lada, host: &host { name: fedmkt, batchSize: 4, topK: 8 }, probe: 8, trials: { clusters: 3, steps: 1 } }
  fedmkt: { method: *host }
  # The pool's 72 problems take 18 steps, which a client that is alone spends on its own records.
  alone: { method: { name: fedmkt, toServer: false, toClients: false }, train.steps: 30 }
