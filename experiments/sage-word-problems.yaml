title: distilgpt2 with LoRA writes expressions for 320 SVAMP and MultiArith problems. A step of the search is 3 tokens.
seeds: [1]
metrics: [passAt1, tokens, generated]
starts:
  warm:
    dataset: word-problems
    method: central
    rounds: 1
    model: { name: distilbert/distilgpt2, chat: false, lora: { targets: [c_attn, c_proj, c_fc] } }
    data: { path: $data/sites/a.jsonl, testFraction: 0 }
    train: { epochs: 4, batchSize: 8, clipNorm: 1, optimizer: { name: adam, lr: 0.001 } }
job:
  dataset: word-problems
  model: { name: pretrained, from: $warm, chat: false }
  verifier: expression
  sampling.maxTokens: 20
  probe: { name: decoding, prompts: 320 }
arms:
  sampled: { probe.samples: 4 }
  greedy: { probe.temperature: 0 }
  sage: { probe.sage: { maxStepTokens: 3 } }
