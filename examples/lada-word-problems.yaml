# SmolLM2-360M on the server and SmolLM2-135M at two sites teach each other to solve word problems, through LoRA adapters.
# Each site has worked problems of its own, and the server has a public pool. docs/methods/lada.md has the commands.
rounds: 1
method:
  name: lada
  host: { name: fedmkt, batchSize: 4, topK: 8 }
  probe: 8
  trials: { clusters: 3, steps: 1 }
model: { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: all-linear } }
server:
  model: { name: HuggingFaceTB/SmolLM2-360M-Instruct, chat: false, lora: { targets: all-linear } }
  data: held-out.jsonl
public: pool.jsonl
clients: { count: 2, quorum: 2, deadlineSeconds: 3600 }
verifier: expression
train: { steps: 12, batchSize: 4, optimizer: { lr: 0.001 } }
sampling: { maxTokens: 24 }
evaluate: { responses: greedy }
