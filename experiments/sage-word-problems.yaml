title: SmolLM2-135M-Instruct, as published, on 100 MultiArith problems. A step of thought is a line.
seeds: [1]
metrics: [passAt1, tokens, generated, finished]
job:
  dataset: multiarith
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  verifier: number
  sampling.maxTokens: 160
  probe: { name: decoding, prompts: 100 }
arms:
  sampled: {}
  greedy: { probe.temperature: 0 }
  sage: { probe.sage: { maxStepTokens: 32 } }
