title: SmolLM2-360M on the server and SmolLM2-135M on two clients, with LoRA. Each client has one set of word problems.
seeds: [12]
metrics: [passAt1, passAt1.svamp, passAt1.multiarith, serverPassAt1, toServer, toClients, bytesUp, bytesDown]
starts:
  # The server first learns the task from problems of its own, so that it has something to teach.
  teacher:
    dataset: word-domains
    method: central
    rounds: 1
    model: { name: HuggingFaceTB/SmolLM2-360M-Instruct, chat: false, lora: { targets: all-linear } }
    data: { path: $data/server.jsonl, testFraction: 0 }
    train: { epochs: 1, batchSize: 4, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
job:
  dataset: word-domains
  rounds: 2
  model: { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: all-linear } }
  server: { model: { name: pretrained, from: $teacher, chat: false }, data: $data/server-test.jsonl }
  public: $data/pool.jsonl
  data: { path: $data/pool.jsonl, testFraction: 0 }
  clients.groups:
    - { name: svamp, data: $data/svamp.jsonl }
    - { name: multiarith, data: $data/multiarith.jsonl }
  verifier: expression
  train: { steps: 12, batchSize: 4, optimizer: { lr: 0.001 } }
  sampling.maxTokens: 16
  evaluate: { every: 2, on: own, responses: greedy }
  probe: { name: problems, trained: true, path: $data/test.jsonl, label: kind, own: true, samples: 1, temperature: 0 }
arms:
  lada:
    method:
      { name: lada, host: &host { name: fedmkt, batchSize: 4, topK: 8 }, probe: 8, trials: { clusters: 3, steps: 1 } }
  fedmkt: { method: *host }
  # The pool's 72 problems take 18 steps, which a client that is alone spends on its own records.
  alone: { method: { name: fedmkt, toServer: false, toClients: false }, train.steps: 30 }
