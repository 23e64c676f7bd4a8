title: distilgpt2 knows + and -, and SmolLM2-135M-Instruct knows * and /. Both write expressions for word problems.
seeds: [11, 12, 13]
metrics:
  - passAt1
  - passAt1.gpt2.sums
  - passAt1.gpt2.products
  - passAt1.smol.sums
  - passAt1.smol.products
  - peersRightBelow.mean
  - peersWrongBelow.mean
starts:
  # One pair of warm starts serves every seed.
  gpt2: &start
    seed: 101
    dataset: word-skills
    method: central
    rounds: 1
    model: { name: distilbert/distilgpt2, chat: false, lora: { targets: [c_attn, c_proj, c_fc] } }
    data: { path: $data/sums.jsonl, testFraction: 0 }
    train: { epochs: 4, batchSize: 8, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
  smol:
    <<: *start
    model:
      { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: [q_proj, k_proj, v_proj, o_proj] } }
    data.path: $data/products.jsonl
    train.epochs: 2
job:
  dataset: word-skills
  rounds: 30
  verifier: expression
  public: $data/pool.jsonl
  data: { path: $data/pool.jsonl, testFraction: 0 }
  clients.groups:
    - { name: gpt2, model: { name: pretrained, from: $gpt2, chat: false } }
    - { name: smol, model: { name: pretrained, from: $smol, chat: false } }
  sampling.maxTokens: 12
  train.optimizer: { name: adam, lr: 0.0005 }
  # To tune, use validation.jsonl and other seeds.
  probe: { name: problems, trained: true, path: $data/test.jsonl, label: kind, prompts: 120 }
arms:
  hacpo: { method: hacpo }
  naive sharing: { method: { name: hacpo, naive: true } }
  gspo: { method: gspo }
  gspo, double rollouts: { method: { name: gspo, groupSize: 16 } }
