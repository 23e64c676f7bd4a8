title: SmolLM2-135M-Instruct on the server and distilgpt2 on three clients, with LoRA. Each client has one set of word problems.
seeds: [1]
metrics:
  [
    passAt1,
    passAt1.svamp,
    passAt1.multiarith,
    passAt1.asdiv,
    serverPassAt1,
    toServer.mean,
    toClients.mean,
    bytesUp,
    bytesDown,
  ]
job:
  dataset: word-domains
  rounds: 2
  model: { name: distilbert/distilgpt2, lora: { targets: [c_attn, c_proj, c_fc] } }
  server:
    model:
      { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: [q_proj, k_proj, v_proj, o_proj] } }
    data: $data
  public: $data
  clients.groups:
    - { name: svamp, data: $data/svamp }
    - { name: multiarith, data: $data/multiarith }
    - { name: asdiv, data: $data/asdiv }
  verifier: expression
  train: { epochs: 2, optimizer: { lr: 0.001 } }
  sampling.maxTokens: 16
  evaluate: { every: 2, on: own, responses: greedy }
arms:
  before:
    {
      method: { name: fedmkt, toServer: false, toClients: false },
      rounds: 1,
      train: { steps: 1, optimizer: { lr: 1e-12 } },
    }
  alone: { method: { name: fedmkt, toServer: false, toClients: false } }
  lada: { method: { name: lada, host: { topK: 16, epochs: 2 }, probe: 8, trials: { clusters: 4, steps: 2 } } }
