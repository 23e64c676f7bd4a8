title: distilgpt2 and SmolLM2-135M-Instruct with LoRA, writing expressions for SVAMP and MultiArith problems.
seeds: [1]
metrics: [passAt1, passAt1.gpt2, passAt1.smol, peersBelow.mean, peersInside.mean, peersAbove.mean]
starts:
  gpt2: &start
    dataset: word-problems
    method: central
    rounds: 1
    model: { name: distilbert/distilgpt2, chat: false, lora: { targets: [c_attn, c_proj, c_fc] } }
    data: { path: $data/sites/a.jsonl, testFraction: 0 }
    train: { epochs: 4, batchSize: 8, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  smol:
    <<: *start
    model:
      { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: [q_proj, k_proj, v_proj, o_proj] } }
    data.path: $data/sites/b.jsonl
    train.epochs: 2
job:
  dataset: word-problems
  rounds: 125
  verifier: expression
  public: $data
  clients.groups:
    - { name: gpt2, model: { name: pretrained, from: $gpt2, chat: false } }
    - { name: smol, model: { name: pretrained, from: $smol, chat: false } }
  sampling.maxTokens: 20
  evaluate: { every: 125, samples: 4 }
arms:
  warm start alone: { method: gspo, rounds: 1, train.optimizer.lr: 1e-12 }
  hacpo: { method: hacpo }
  gspo: { method: gspo }
  gspo, double rollouts: { method: { name: gspo, groupSize: 16 } }
